"""Slow, obvious twins of the fast paths, written from their definitions."""
