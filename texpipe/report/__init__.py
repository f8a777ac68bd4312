"""Tables, figures and HTML pages, and the papers' published numbers."""
