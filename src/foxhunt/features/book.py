"""Features of order books."""
