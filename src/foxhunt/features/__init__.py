"""Causal features and labels."""
