"""What the search optimises. A task brings its data, models, training and metrics."""
