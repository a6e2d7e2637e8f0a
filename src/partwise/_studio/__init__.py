"""The studio: a local app in the browser. It uses partwise through the public names alone."""
