"""The networks, by name. Listing them does not import torch."""

from typing import NamedTuple


class Architecture(NamedTuple):
    title: str
    location: str
    grey_only: bool = False
    is_minor: bool = False  # A budget may run it on fewer problems.
    least_crop: int = 0  # If it pools over its whole input, it must train on squares that hold several textures.


ARCHITECTURES = {
    "fcnt": Architecture("FCNT", "texpipe.papers.ewt.networks.fcnt:FCNT"),
    "unet": Architecture("U-Net", "texpipe.papers.ewt.networks.unet:UNet"),
    "da": Architecture("DA", "texpipe.papers.ewt.networks.attention:DeepAttention", is_minor=True),
    "siamese": Architecture(
        "Siamese-Net", "texpipe.papers.ewt.networks.siamese:SiameseNet", grey_only=True, is_minor=True
    ),
    "pspnet": Architecture("PSP-Net", "texpipe.papers.ewt.networks.pspnet:PSPNet", is_minor=True, least_crop=128),
}

# Listed beside the networks: the stand-ins in Table 3, and texpipe's own segmenter in Table 1 too.
BASELINES = {
    "mrf": Architecture("MRF stand-in", "texpipe.papers.ewt.baselines:markov_field"),
    "cof": Architecture("COF stand-in", "texpipe.papers.ewt.baselines:cooccurrence_neighbour"),
    "texpipe": Architecture("texpipe's fast segmenter", "texpipe.segmentation.segmenter:TextureSegmenter"),
}
