"""The networks, by name. Listing them does not import torch."""

from typing import NamedTuple


class Architecture(NamedTuple):
    title: str
    location: str
    grey_only: bool = False


ARCHITECTURES = {
    "fcnt": Architecture("FCNT", "texpipe.papers.ewt.networks.fcnt:FCNT"),
    "unet": Architecture("U-Net", "texpipe.papers.ewt.networks.unet:UNet"),
    "da": Architecture("DA", "texpipe.papers.ewt.networks.attention:DeepAttention"),
    "siamese": Architecture("Siamese-Net", "texpipe.papers.ewt.networks.siamese:SiameseNet", grey_only=True),
    "pspnet": Architecture("PSP-Net", "texpipe.papers.ewt.networks.pspnet:PSPNet"),
}

# Not networks, but listed beside them in Table 3.
BASELINES = {
    "mrf": Architecture("MRF stand-in", "texpipe.papers.ewt.baselines:markov_field"),
    "cof": Architecture("COF stand-in", "texpipe.papers.ewt.baselines:cooccurrence_neighbour"),
}
