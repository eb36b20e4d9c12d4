"""The experiments of the DenseMAE paper, on fire."""
