"""Pure functions from the output of NVIDIA's tools, whole or cut short, to figures."""
