"""Simulated markets with planted edges."""
