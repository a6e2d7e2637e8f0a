import gzip
import re

import numpy as np
import pytest

from partwise import PartwiseError
from partwise._io.datasets import labelled_crops, labelled_pages

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
# Two images of 2 x 3 pixels, and their labels, spelled out as the format defines them.
TWO_IMAGES = bytes.fromhex("00000803 00000002 00000002 00000003") + bytes(range(12))
TWO_LABELS = bytes.fromhex("00000801 00000002 07 0c")
ONE_IMAGE = bytes.fromhex("00000803 00000001 00000001 00000002 fe ff")
ONE_LABEL = bytes.fromhex("00000801 00000001 03")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / IMAGES).write_bytes(TWO_IMAGES)
    (tmp_path / LABELS).write_bytes(TWO_LABELS)
    return tmp_path


def contents(pages):
    return [(*page.labels, page.read().grey.tolist()) for page in pages]


def assert_is_the_training_split(pages):
    assert contents(pages) == [("7", [[0, 1, 2], [3, 4, 5]]), ("12", [[6, 7, 8], [9, 10, 11]])]


@pytest.mark.parametrize("test", ["t10k", "test"])
def test_learning_reads_one_split_and_evaluation_the_other(folder, test):
    (folder / f"{test}-images-idx3-ubyte").write_bytes(ONE_IMAGE)
    (folder / f"{test}-labels-idx1-ubyte").write_bytes(ONE_LABEL)
    assert_is_the_training_split(labelled_pages(folder))
    assert contents(labelled_crops(folder, "test")) == [("3", [[254, 255]])]
    assert labelled_pages(folder)[1].name == f"image 2 of {folder / IMAGES}"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "name", [IMAGES, IMAGES + ".gz", "train-images.idx3-ubyte", "set-" + IMAGES, IMAGES.upper()]
)
def test_the_usual_names_are_read_whether_packed_or_not(folder, name, pack):
    (folder / IMAGES).unlink()
    (folder / name).write_bytes(pack(TWO_IMAGES))
    assert_is_the_training_split(labelled_pages(folder))


def test_archives_hidden_files_and_folders_beside_the_files_do_no_harm(folder):
    (folder / f"{IMAGES}.gz").write_bytes(gzip.compress(TWO_IMAGES))
    (folder / f"._{IMAGES}").write_bytes(b"resource fork")
    (folder / "processed").mkdir()
    assert_is_the_training_split(labelled_pages(folder))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is truncated"),
        (TWO_IMAGES[:10], "is truncated"),
        (TWO_IMAGES[:-1], "is truncated: its header promises 12 bytes of images, and it has 11"),
        (TWO_IMAGES + b"\n", "is too long"),
        (TWO_IMAGES[:4] + b"\xff" * 12, f"has {(2**32 - 1) ** 3:,} pixels, more than the limit"),
        (TWO_IMAGES[:4] + bytes(12), "has no images"),
        (b"<html>Not found</html>", "is not an IDX file"),
        (TWO_LABELS, "does not hold images"),
        (b"\0\0\x0d\x03" + TWO_IMAGES[4:], "does not hold images: its IDX header gives type 0x0d"),
        (ONE_IMAGE, "has 1 images, but"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(folder, data, cause, pack):
    (folder / IMAGES).write_bytes(pack(data))
    with pytest.raises(PartwiseError, match=re.escape(f"{folder / IMAGES} {cause}")):
        labelled_pages(folder)


def test_an_archive_that_is_cut_or_altered_anywhere_is_refused(folder):
    packed = gzip.compress(TWO_IMAGES, mtime=0)
    altered = [packed[:i] + bytes([packed[i] ^ 0x55]) + packed[i + 1 :] for i in (2, 12, 20, -6)]
    for data in [*(packed[:length] for length in range(len(packed))), *altered]:
        (folder / IMAGES).write_bytes(data)
        with pytest.raises(PartwiseError, match=f"{IMAGES} is (truncated|damaged|not an IDX file)"):
            labelled_pages(folder)


def test_a_missing_file_is_named(folder):
    with pytest.raises(PartwiseError, match="no test images, such as t10k-images-idx3-ubyte"):
        labelled_crops(folder, "test")
    (folder / LABELS).unlink()
    with pytest.raises(PartwiseError, match=f"no train labels, such as {LABELS}"):
        labelled_pages(folder)


def test_two_sets_in_one_folder_are_refused(folder):
    (folder / f"letters-{IMAGES}").write_bytes(TWO_IMAGES)
    with pytest.raises(PartwiseError, match=f"both letters-{IMAGES} and {IMAGES}"):
        labelled_pages(folder)


def test_random_arrays_come_back_as_written(folder):
    rng = np.random.default_rng(0)
    for shape in rng.integers(1, 300, (5, 3)) // (1, 9, 9) + 1:
        images = rng.integers(256, size=shape, dtype=np.uint8)
        labels = rng.integers(256, size=shape[0], dtype=np.uint8)
        for name, array in ((IMAGES, images), (LABELS, labels)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (folder / name).write_bytes(header + array.tobytes())
        expected = list(zip(map(str, labels), images.tolist(), strict=True))
        assert contents(labelled_pages(folder)) == expected
