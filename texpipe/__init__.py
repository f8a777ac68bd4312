"""Texture classification and segmentation. Names load on first use, so importing is instant."""

import os

import lazy_loader

from texpipe.version import __version__ as __version__

# By default, idle OpenMP threads spin for milliseconds, which makes training crawl when the cores are shared.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
