"""Naming the one object in an image, with its position and size normalised."""
