"""A trained forecaster and trader, and their decisions over a stretch of rows."""
