"""Texture segmentation: training mosaics, networks, refinement and scores."""
