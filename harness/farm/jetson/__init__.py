"""A Jetson: its profile, power mode and sensors, and TensorRT through trtexec."""
