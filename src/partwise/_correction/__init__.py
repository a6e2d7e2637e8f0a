"""Improving trained classes from detections that a user marked right or wrong."""
