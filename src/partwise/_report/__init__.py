"""HTML reports and pictures of results and models."""
