"""The `foxhunt` command."""

from foxhunt.cli.commands import app, main

__all__ = ["app", "main"]
