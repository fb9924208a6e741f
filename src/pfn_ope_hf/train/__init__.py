"""Pretraining and fine-tuning: from pools to a calibrated checkpoint."""
