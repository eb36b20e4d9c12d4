"""Pretraining, fine-tuning and distillation."""
