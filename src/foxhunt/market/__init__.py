"""Orders, fills, costs, risk limits and the ledger."""
