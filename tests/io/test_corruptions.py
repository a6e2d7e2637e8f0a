"""A corrupt file is either used or refused with a `PartwiseError`.

`benchmarks/corruptions.py` runs a thousand of each, with bounds checks in the kernels.
"""

import pytest

from tests.corruptions import FORMATS, MODELS, tally


@pytest.mark.parametrize("name", FORMATS)
def test_corruptions_of_each_format(tmp_path, name):
    ends = tally(FORMATS[name](tmp_path), 150)
    # Most of a journal's bytes are room for more rows, and of its rows the sound ones are used.
    assert ends["used" if name == "journal" else "refused"] > 30


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", MODELS)
def test_a_model_with_a_changed_value_and_a_sound_checksum(tmp_path, name):
    ends = tally(MODELS[name](tmp_path), 50)
    assert ends["used"] > 5 and ends["refused"] > 5
