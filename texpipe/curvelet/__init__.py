"""The empirical curvelet transform (EWT2DC1) and the texture features built on it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
