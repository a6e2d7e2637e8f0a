"""Why a match is one: which of an example's ink it has, which it lacks, and what it has besides."""
