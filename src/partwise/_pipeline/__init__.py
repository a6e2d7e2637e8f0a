"""The one way from an image to detections: propose, score, calibrate and suppress."""
