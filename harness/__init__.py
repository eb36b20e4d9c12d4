"""Find the most accurate on-board wildfire detector that fits a device's budget."""

import os

import lazy_loader

# These report to their makers unless they are told not to before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
