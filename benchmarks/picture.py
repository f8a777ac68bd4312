"""Draw the README's picture: scribbles on a mosaic of CC0 textures, and what the segmenter makes of them."""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data
from suites import scribble

from texpipe import TextureSegmenter
from texpipe.core.colours import class_colours
from texpipe.papers.ewt.masks import curved_mask
from texpipe.report.previews import overlay

NAMES = ["brick", "grass", "gravel"]

random = np.random.default_rng(3)
truth = curved_mask(512, 7, random) % 3
image = np.choose(truth, [getattr(data, name)() for name in NAMES])
strokes = scribble(truth, random)
labels = TextureSegmenter().fit([image], [strokes]).predict(image)
print(f"{(strokes >= 0).mean():.1%} scribbled; {(labels == truth)[strokes < 0].mean():.1%} of the other pixels right")

right = overlay(image[..., None], labels, NAMES)
left = np.full((len(right), 524, 3), 255, np.uint8)
left[:512, :512] = np.where(strokes[..., None] >= 0, class_colours(3)[strokes], image[..., None])
Image.fromarray(np.hstack([left, right])).save(Path(__file__).parents[1] / "docs" / "result.jpg", quality=85)
