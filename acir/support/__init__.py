"""Plumbing that every layer shares. Nothing here knows about models."""
