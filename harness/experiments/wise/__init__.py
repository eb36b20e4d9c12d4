"""The experiments of the WISE paper, on smoke."""
