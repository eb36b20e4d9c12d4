"""Measures ONNX files on devices: this machine, or Jetsons and other machines over SSH."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
