"""Scores in hundredths, rounded down, so that none reads as a threshold that would hide it."""

# The steps of a threshold, from 0 to 1.
STEPS = 100


def step_of(score: float) -> int:
    """The last step that shows a score."""
    # Not the floor, since 0.29 * 100 is just under 29.
    nearest = round(score * STEPS)
    return nearest - (nearest / STEPS > score)


def score_text(score: float) -> str:
    return f"{step_of(score) / STEPS:.2f}"
