"""Texture classification and segmentation. Names load on first use, so importing is instant."""

import lazy_loader

from texpipe.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
