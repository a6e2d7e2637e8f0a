"""From an image to the evidence for each leaf at each position."""
