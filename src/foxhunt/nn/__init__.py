"""Building blocks shared by the forecaster and the trader."""
