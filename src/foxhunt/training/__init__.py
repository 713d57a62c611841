"""Folds, the loop over epochs, and compiling it."""
