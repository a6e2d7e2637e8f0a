"""Many images through one model: here or on a cluster, with a journal to resume from."""
