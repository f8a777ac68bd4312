"""Finding flaws from good examples alone."""
