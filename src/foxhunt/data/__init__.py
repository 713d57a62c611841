"""Reading, cleaning and simulating market data, on the host and in float64."""
