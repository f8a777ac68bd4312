"""The networks, by name. Listing them does not import torch."""

from typing import NamedTuple


class Architecture(NamedTuple):
    title: str
    location: str
    grey_only: bool = False


ARCHITECTURES = {
    "fcnt": Architecture("FCNT", "texpipe.segmentation.networks.fcnt:FCNT"),
    "unet": Architecture("U-Net", "texpipe.segmentation.networks.unet:UNet"),
    "da": Architecture("DA", "texpipe.segmentation.networks.attention:DeepAttention"),
    "siamese": Architecture("Siamese-Net", "texpipe.segmentation.networks.siamese:SiameseNet", grey_only=True),
    "pspnet": Architecture("PSP-Net", "texpipe.segmentation.networks.pspnet:PSPNet"),
}

# Not networks, but listed beside them in Table 3.
BASELINES = {
    "mrf": Architecture("MRF stand-in", "texpipe.segmentation.baselines:markov_field"),
    "cof": Architecture("COF stand-in", "texpipe.segmentation.baselines:cooccurrence_neighbour"),
}
