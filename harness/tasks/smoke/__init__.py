"""Finding smoke in visible and infrared tiles, learnt from tile labels alone (WISE)."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
