"""The segmenter's networks, and the layers that they share with the paper's."""
