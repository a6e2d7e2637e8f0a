"""The search: from the leaves' evidence to candidates, each with a class, a pose and a parse."""
