"""From the evidence of the leaves to parsed, verified detections."""
