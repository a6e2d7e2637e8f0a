"""Discovery: parts and classes from unlabelled images (Yuille and Mottaghi, section 6.2)."""
