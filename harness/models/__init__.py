"""Networks, built from plain configuration, and their export to ONNX."""
