"""The two papers' experiments. Users' jobs need nothing from here."""
