"""From files and tables to rows whose columns have known meanings."""
