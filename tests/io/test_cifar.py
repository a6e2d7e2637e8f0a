"""CIFAR binary files."""

import numpy as np
import pytest

from partwise import PartwiseError
from partwise._io.cifar import cifar_files, label_names, read_split


def record(*labels):
    """Red is 10, green is 20, and blue is 30 but for a 99 in row 1 and column 2."""
    blue = bytearray([30] * 1024)
    blue[32 + 2] = 99
    return bytes([*labels, *[10] * 1024, *[20] * 1024, *blue])


def test_batches_are_read_in_their_numeric_order_also_from_the_archives_folder(tmp_path):
    inner = tmp_path / "cifar-10-batches-bin"
    inner.mkdir()
    (inner / "data_batch_10.bin").write_bytes(record(7))
    (inner / "data_batch_2.bin").write_bytes(record(3) + record(4))
    (inner / "test_batch.bin").write_bytes(record(9))
    (inner / "._data_batch_2.bin").write_bytes(b"a resource fork")
    for folder in (tmp_path, inner):
        place, images, labels = read_split(folder, "train")
        assert (place, images.shape, labels.tolist()) == (inner, (3, 32, 32, 3), [3, 4, 7])
        assert images[2, 1, 2].tolist() == [10, 20, 99]
        assert np.count_nonzero(images == 99) == 3
        assert read_split(folder, "test")[2].tolist() == [9]


def test_cifar_100_gives_its_fine_labels_and_unlisted_labels_are_numbers(tmp_path):
    (tmp_path / "train.bin").write_bytes(record(1, 42))
    (tmp_path / "fine_label_names.txt").write_bytes(b"\xef\xbb\xbfapple\r\nfish\r\n\r\n")
    _, images, labels = read_split(tmp_path, "train")
    assert (labels.tolist(), images[0, 0, 0].tolist()) == ([42], [10, 20, 30])
    assert label_names(tmp_path)[:3] == ["apple", "fish", "2"]


@pytest.mark.parametrize("content", [b"", record(1)[:-1]], ids=["empty", "short"])
def test_a_truncated_file_and_a_missing_split_are_named(tmp_path, content):
    assert cifar_files(tmp_path) == []
    (tmp_path / "data_batch_1.bin").write_bytes(content)
    with pytest.raises(PartwiseError, match=r"data_batch_1\.bin is truncated"):
        read_split(tmp_path, "train")
    with pytest.raises(PartwiseError, match=r"no test images, such as test_batch\.bin"):
        read_split(tmp_path, "test")
