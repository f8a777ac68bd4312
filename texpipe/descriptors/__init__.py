"""Texture descriptors, by name. Listing them does not import them."""

DESCRIPTORS = {
    "pyramid_mixer": "texpipe.descriptors.mixer.pyramid:PyramidMixer",
    "mixer": "texpipe.descriptors.mixer.estimator:Mixer",
}
DEFAULT_DESCRIPTOR = "pyramid_mixer"
