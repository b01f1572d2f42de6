"""The `acir` command."""
