import numpy as np
import pytest

from partwise.compose import Part, build


@pytest.mark.parametrize("levels", [1, 2])
def test_the_2_out_of_3_rule_finds_objects_as_often_as_equation_18_says(levels):
    """Over every set of leaves that may show, each weighted by its probability."""
    leaves, share = 3**levels, 0.6
    children = [[(f"{h}", (x * 3**h, 0)) for x in range(3)] for h in range(levels)]
    parts = [
        Part(f"{h + 1}", each, spread=0.01, joint=True, least=2) for h, each in enumerate(children)
    ]
    model = build({"0": [[1]]}, parts, stride=1, noise=0.02, clutter=0.3)
    shown = np.arange(2**leaves)[:, None] >> np.arange(leaves) & 1

    found = (
        model.evidence(np.where(shown, 40, 215).astype(np.uint8), f"{levels}")[:, leaves // 2]
        > -500
    )

    expected = share
    for _ in range(levels):
        expected = expected**3 + 3 * expected**2 * (1 - expected)
    assert found @ np.where(shown, share, 1 - share).prod(axis=1) == pytest.approx(expected)
