"""The jobs that a user asks for, from data to a finished folder."""
