"""Every trial made on a data set, and its holdout."""
