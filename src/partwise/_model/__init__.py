"""Parts, dictionaries and learned weights, as plain immutable data."""
