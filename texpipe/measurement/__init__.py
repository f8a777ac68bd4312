"""Scores and areas of label maps."""
