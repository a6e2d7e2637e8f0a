"""Boxes, poses, and the one function that resamples an image at a pose."""
