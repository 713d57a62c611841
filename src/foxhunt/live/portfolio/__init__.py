"""A portfolio's model outside the backtest: a moment's rows in, and orders by symbol out."""
