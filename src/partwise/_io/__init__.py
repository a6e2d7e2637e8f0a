"""Images, data sets, results and model files."""
