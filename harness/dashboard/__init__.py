"""The page on which a team chooses its model: served, or as one file."""
