"""Learning the leaves, the shared parts and the templates."""
