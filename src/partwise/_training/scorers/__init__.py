"""Learning the classes' scorers and their calibration."""
