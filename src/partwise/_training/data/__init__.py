"""What training works from: examples, their augmentation, and scenes to search."""
