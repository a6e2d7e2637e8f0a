import os
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise import PartwiseError
from partwise._io.files import check_writable, read_text, replacing


def test_the_old_file_stays_until_the_new_one_is_whole(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    path.chmod(0o600)
    with replacing(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert path.read_bytes() == b"new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(tmp_path.iterdir()) == [path]


def test_an_interruption_leaves_nothing_behind(tmp_path):
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "out") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_a_link_is_followed_and_missing_folders_are_made(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "new" / "folder" / "out")
    with replacing(tmp_path / "link") as file:
        file.write(b"new")
    assert (tmp_path / "new" / "folder" / "out").read_bytes() == b"new"


def test_a_pipe_is_never_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(PartwiseError, match="not an ordinary file"), replacing(tmp_path / "pipe"):
        pass
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("", "it is a folder"), ("file/out", "not a writable folder"), ("x" * 300, "too long")],
    ids=["folder", "below a file", "long name"],
)
def test_a_place_that_cannot_be_written_is_refused_beforehand(tmp_path, name, cause):
    (tmp_path / "file").touch()
    with pytest.raises(PartwiseError, match=cause):
        check_writable(tmp_path / name)


@pytest.mark.parametrize("name", ["input", "link", "absent/../input"])
def test_an_input_is_recognised_under_any_name(tmp_path, name):
    (tmp_path / "input").touch()
    (tmp_path / "link").symlink_to("input")
    with pytest.raises(PartwiseError, match="would overwrite the input"):
        check_writable(tmp_path / name, [tmp_path / "absent.png", tmp_path / "input"])


@given(
    st.text(st.characters(exclude_categories=["Cc", "Cs", "Cf", "Cn"]), min_size=1, max_size=6),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_is_never_taken_for_a_code_page(tmp_path_factory, word, encoding):
    path = tmp_path_factory.getbasetemp() / "names.txt"
    path.write_text(text := f"{word}\npump\n", encoding, newline="")
    assert read_text(path) == text


def test_a_code_page_is_named_with_a_word_to_check_it_by(tmp_path):
    (tmp_path / "a").write_text("0 клапан\n", "cp1251", newline="")
    with pytest.warns(UserWarning, match="1251, as in 'клапан'"):
        assert read_text(tmp_path / "a") == "0 клапан\n"
