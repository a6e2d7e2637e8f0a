"""Drawing images from a model (Yuille and Mottaghi, section 3)."""
