"""One configuration at a time: pretraining, training, evaluation and the paper's tables."""
