"""The multi-horizon CfC forecaster."""
