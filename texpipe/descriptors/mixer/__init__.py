"""Mixer: a randomized network whose decoders describe a texture (arXiv:2510.03228)."""
