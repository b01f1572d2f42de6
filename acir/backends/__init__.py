"""Printers that turn kernel IR into source text."""
