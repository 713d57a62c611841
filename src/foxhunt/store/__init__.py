"""Run folders, saved models and checkpoints."""
