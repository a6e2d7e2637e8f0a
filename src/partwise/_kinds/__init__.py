"""Learned, discovered and hand-built models, behind the one protocol that `Model` uses."""
