"""Texture descriptors, by name. Listing them does not import them."""

DESCRIPTORS = {
    "blend": "texpipe.descriptors.blend:Blend",
    "auto": "texpipe.descriptors.blend:Blend",  # The default, for which `features` gives "fused".
    "fused": "texpipe.descriptors.mixer.pyramid:Fused",
    "invariants": "texpipe.descriptors.invariants:Invariants",
    "pyramid_mixer": "texpipe.descriptors.mixer.pyramid:PyramidMixer",
    "mixer": "texpipe.descriptors.mixer.estimator:Mixer",
    "sst": "texpipe.descriptors.autoencoders:SST",
    "vctex": "texpipe.descriptors.autoencoders:VCTex",
    "ssn": "texpipe.descriptors.graphs:SSN",
    "cntd": "texpipe.descriptors.graphs:CNTD",
    "lpq": "texpipe.descriptors.patterns:LPQ",
    "clbp": "texpipe.descriptors.patterns:CLBP",
    "opponent_gabor": "texpipe.descriptors.gabor:OpponentGabor",
    "pretrained": "texpipe.descriptors.pretrained:Pretrained",
}
# The methods of the Mixer paper's Table 2 that are defined well enough to compute, with their names there.
RIVALS = {
    "vctex": "VCTex",
    "sst": "SST",
    "ssn": "SSN",
    "cntd": "CNTD",
    "clbp": "CLBP",
    "lpq": "LPQ",
    "opponent_gabor": "Opponent-Gabor",
}
DEFAULT_DESCRIPTOR = "auto"
