"""The images that a network is trained and scored on."""

import struct

import numpy as np
import pytest
import torch
from PIL import Image

from partwise import PartwiseError
from partwise.nn._data import Examples, read_examples, read_training_examples
from tests.nn.bars import write_bars


def save(folder, name, image):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    image.save(folder / name)


def test_colour_grey_and_transparent_images_of_any_size_come_to_one_shape(tmp_path):
    save(tmp_path, "a/1.png", Image.new("RGB", (80, 40), (200, 10, 30)))
    save(tmp_path, "a/2.png", Image.new("RGBA", (80, 40), (200, 10, 30, 0)))
    save(tmp_path, "b/1.png", Image.fromarray(np.full((9, 9), 0xC000, np.uint16)))
    examples = read_training_examples(tmp_path, 32, colour=True)
    assert examples.images.shape == (3, 3, 16, 32)
    assert examples.images[:, :, 5, 5].tolist() == [[200, 10, 30], [255] * 3, [192] * 3]
    assert (examples.labels, examples.targets.tolist()) == (("a", "b"), [0, 0, 1])
    grey = read_training_examples(tmp_path, 32, colour=False).images
    assert grey[:, :, 5, 5].tolist() == [[69], [255], [192]]


def test_each_split_has_its_own_folder_but_a_class_may_be_called_train(tmp_path):
    write_bars(tmp_path / "split" / "train", 3), write_bars(tmp_path / "split" / "test", 2)
    assert len(read_training_examples(tmp_path / "split", 32, True)) == 6
    assert len(read_examples(tmp_path / "split", "test", (1, 8, 8))) == 4
    vehicles = write_bars(tmp_path / "vehicles", 1, labels=("bus", "train"))
    assert read_examples(vehicles, "test", (1, 8, 8)).labels == ("bus", "train")


def test_idx_labels_keep_their_numeric_order_and_small_images_their_size(tmp_path):
    images = np.arange(3 * 8 * 9, dtype=np.uint8).reshape(3, 8, 9)
    header = struct.pack(">4I", 0x803, *images.shape)
    (tmp_path / "train-images-idx3-ubyte").write_bytes(header + images.tobytes())
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(struct.pack(">2I3B", 0x801, 3, 10, 2, 10))
    examples = read_training_examples(tmp_path, 32, True)
    assert (examples.labels, examples.targets.tolist()) == (("2", "10"), [1, 0, 1])
    assert np.array_equal(examples.images[:, 0], images)


def test_cifar_records_keep_their_planes_and_names(tmp_path):
    planes = np.random.default_rng(0).integers(0, 256, (2, 3, 32, 32), dtype=np.uint8)
    (tmp_path / "data_batch_1.bin").write_bytes(
        b"\1" + planes[0].tobytes() + b"\0" + planes[1].tobytes()
    )
    (tmp_path / "batches.meta.txt").write_text("ship\ncat\n")
    examples = read_training_examples(tmp_path, 32, True)
    assert (examples.labels, examples.targets.tolist()) == (("ship", "cat"), [1, 0])
    assert np.array_equal(examples.images, planes)


def test_the_last_of_each_class_are_held_out_but_never_all():
    examples = Examples(torch.arange(7), torch.tensor([0, 1, 0, 0, 1, 0, 2]), ("a", "b", "c"))
    kept, held = examples.split(0.6)
    assert (kept.images.tolist(), held.images.tolist()) == ([0, 1, 2, 6], [3, 4, 5])


def test_a_broken_image_a_missing_split_and_a_single_class_are_named(tmp_path):
    train = write_bars(tmp_path / "train", 1, labels=("only",))
    with pytest.raises(PartwiseError, match="only the class 'only'"):
        read_training_examples(tmp_path, 32, True)
    with pytest.raises(PartwiseError, match="no test folder"):
        read_examples(tmp_path, "test", (1, 8, 8))
    (train / "only" / "broken.png").write_text("not a picture")
    with pytest.raises(PartwiseError, match=r"broken\.png is not an image"):
        read_examples(tmp_path, "train", (3, 8, 8))
