"""From a chosen model to its use."""
