"""Finding the burning pixels in single-band mid-wave infrared scenes."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
