import pytest

from partwise import PartwiseError
from partwise._io.datasets import labelled_crops, labelled_pages

# Three planes each. In ITU-R 601 grey, pure red is 76 and pure green 150.
RED = b"\xff" * 1024 + bytes(2048)
GREEN = bytes(1024) + b"\xff" * 1024 + bytes(1024)


def contents(pages):
    return [(*page.labels, page.read().grey.shape, page.read().grey.mean()) for page in pages]


@pytest.mark.parametrize("inside", [".", "cifar-10-batches-bin"])
def test_learning_reads_the_training_batches_in_order_and_evaluation_the_test_one(tmp_path, inside):
    (folder := tmp_path / inside).mkdir(exist_ok=True)
    (folder / "data_batch_10.bin").write_bytes(b"\0" + GREEN)
    (folder / "data_batch_2.bin").write_bytes(b"\1" + RED)
    (folder / "test_batch.bin").write_bytes(b"\2" + GREEN)
    (folder / "batches.meta.txt").write_text("ship\ncat\n\n")
    assert contents(labelled_pages(tmp_path)) == [("cat", (32, 32), 76), ("ship", (32, 32), 150)]
    assert contents(labelled_crops(tmp_path, "test")) == [("2", (32, 32), 150)]


def test_cifar_100_gives_its_fine_labels(tmp_path):
    (tmp_path / "train.bin").write_bytes(b"\0\1" + RED)
    (tmp_path / "fine_label_names.txt").write_text("apple\nbaby\n")
    assert contents(labelled_pages(tmp_path)) == [("baby", (32, 32), 76)]


def test_a_truncated_batch_and_a_missing_split_are_named(tmp_path):
    (tmp_path / "data_batch_1.bin").write_bytes(RED)
    with pytest.raises(PartwiseError, match=r"data_batch_1\.bin is truncated.*3,072 bytes"):
        labelled_pages(tmp_path)
    with pytest.raises(PartwiseError, match=r"no test images, such as test_batch\.bin"):
        labelled_crops(tmp_path, "test")
