"""What the out-of-sample results support."""
