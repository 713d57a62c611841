"""Version 1 of the features. Stored models read them, so they never change."""
