"""The scorers. Each looks at a candidate in the candidate's own frame."""
