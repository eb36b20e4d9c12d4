"""Scenes, masks, splits, tiles and the simulator."""
