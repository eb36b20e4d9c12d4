"""Simulated mid-wave infrared scenes, simulated fires in real scenes, and smoke."""

# Of the fires. Raise it with any change to what a seed gives: results carry it.
VERSION = 3
