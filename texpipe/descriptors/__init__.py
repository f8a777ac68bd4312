"""Texture descriptors, by name. Listing them does not import them."""
