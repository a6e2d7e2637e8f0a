"""The two kinds of model, learned and hand-built, behind the one protocol that `Model` uses."""
