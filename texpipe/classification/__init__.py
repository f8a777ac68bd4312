"""Texture classification: LDA, its validation, and the classifier for users' images."""
