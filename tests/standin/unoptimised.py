"""As `sitecustomize.py` in an interpreter's path, this turns graph optimisation off."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime


class Options(onnxruntime.SessionOptions):
    def __init__(self):
        super().__init__()
        self.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL


onnxruntime.SessionOptions = Options
