"""Spaces, the strategy, the run store and fronts."""
