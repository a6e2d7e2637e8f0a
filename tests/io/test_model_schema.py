"""The reader takes exactly the schema, and the schema holds all of a model."""

import dataclasses
import inspect
import re
import typing
from functools import reduce
from operator import getitem

import numpy as np
import pytest

from partwise import PartwiseError
from partwise._io import codecs
from partwise._io.model_file import FORMAT_VERSION, Saved, read_model, write_model
from partwise._model.editing import renamed, with_classes
from partwise._model.templates import TemplateSet
from tests.io.model_files import SAVED, contents, mended, mended_raw, raw, saved_copy

KINDS = sorted(each.name.removesuffix("-1.partwise") for each in SAVED.glob("*-1.partwise"))
# Between them, these have every kind of object that a saved model has.
VARIED = "cnn", "discovered", "built", "classless"
# The fields that its first files lacked.
LATER_IN_FORMAT_1 = {
    "Detector": {"discovery", "inspectors"},
    "Leaves": {"features"},
    "ShapeClass": {"census", "marks", "head"},
    "Verifier": {"forgiveness"},
    "Ranges": {"rotate", "mirror"},
}
versions = pytest.mark.parametrize("version", [1, 2])


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.partwise"


def refusal(file, header, tensors):
    with pytest.raises(PartwiseError, match=re.escape(str(file))) as caught:
        read_model(mended(file, header, tensors))
    return str(caught.value)


def objects_in(value, path="model"):
    """(path, object) of those in nested JSON. Of a list, the first stands for all."""
    if isinstance(value, list) and value:
        yield from objects_in(value[0], f"{path}.0")
    elif isinstance(value, dict):
        yield path, value
        for key, each in value.items():
            yield from objects_in(each, f"{path}.{key}")


def at(path):
    """How a refusal names the value at that path."""
    inner = re.sub(r"\.(\d+)", r"[\1]", path.removeprefix("model"))
    return f" - at `${inner}`" if inner else ""


def dataclasses_in(annotation):
    """Those that a value of this type can hold, at any depth."""
    if inspect.isclass(annotation) and dataclasses.is_dataclass(annotation):
        return {annotation}.union(*map(dataclasses_in, typing.get_type_hints(annotation).values()))
    if annotation is TemplateSet:
        return set().union(*map(dataclasses_in, typing.get_type_hints(annotation).values()))
    return set().union(*map(dataclasses_in, typing.get_args(annotation)))


def flattened(value, path="model"):
    """{path: plain value} of everything in a model, by its dataclasses and not by the schema."""
    if dataclasses.is_dataclass(value):
        inner = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    elif isinstance(value, tuple):
        inner = dict(enumerate(value))
    elif isinstance(value, np.ndarray):
        return {path: (value.dtype, value.shape, value.tobytes())}
    else:
        return {path: value}
    below = (flattened(each, f"{path}.{key}") for key, each in inner.items())
    return {path: type(value)} | {key: each for some in below for key, each in some.items()}


def test_every_dataclass_that_a_model_can_hold_is_in_the_schema():
    assert set(codecs.STRUCTS) == dataclasses_in(Saved)


def test_every_field_of_every_dataclass_has_one_key():
    for kind, struct in codecs.STRUCTS.items():
        names = [each.name for each in dataclasses.fields(kind)]
        if "template_set" in names:
            names = [*set(names) - {"template_set"}, *TemplateSet._fields]
        assert sorted(struct.__struct_fields__) == sorted(names)


@versions
@pytest.mark.parametrize("kind", KINDS)
def test_saving_loses_nothing(kind, version, file):
    model = read_model(SAVED / f"{kind}-{version}.partwise")
    write_model(model, file)
    assert contents(file)[0]["format_version"] == FORMAT_VERSION
    assert flattened(read_model(file)) == flattened(model)


@versions
@pytest.mark.parametrize("kind", VARIED)
def test_an_unknown_field_of_any_object_is_refused_by_name(kind, version, file):
    header, tensors = contents(saved_copy(kind, version, file))
    for path, each in list(objects_in(header["model"])):
        each["colour"] = 1
        assert f"unknown field `colour`{at(path)}" in refusal(file, header, tensors)
        del each["colour"]


@pytest.mark.parametrize("kind", VARIED)
def test_any_missing_field_is_refused_by_name(kind, file):
    header, tensors = contents(saved_copy(kind, 2, file))
    for path, each in list(objects_in(header["model"])):
        for key in list(each):
            value = each.pop(key)
            cause = f"missing required field `{key}`{at(path)}"
            assert cause in refusal(file, header, tensors)
            each[key] = value


@pytest.mark.parametrize("kind", VARIED)
def test_any_missing_field_that_format_1_always_had_is_refused_by_name(kind, file):
    header, tensors = contents(SAVED / f"{kind}-1.partwise")
    for path, each in list(objects_in(header["model"])):
        for key in each.keys() - LATER_IN_FORMAT_1.get(each["kind"], set()) - {"kind"}:
            value = each.pop(key)
            cause = f"missing required field `{key}`{at(path)}"
            assert cause in refusal(file, header, tensors)
            each[key] = value


@pytest.mark.parametrize("kind", VARIED)
def test_an_object_of_format_1_that_claims_another_kind_is_refused_by_name(kind, file):
    header, tensors = contents(SAVED / f"{kind}-1.partwise")
    for path, each in list(objects_in(header["model"])):
        own = each["kind"]
        for each["kind"] in ("Teapot", "Census" if own == "Ranges" else "Ranges", None, []):
            assert at(f"{path}.kind") in refusal(file, header, tensors)
        each["kind"] = own


@pytest.mark.parametrize(
    ("keys", "key"),
    [
        ((), "type"),
        ((), "templates"),
        (("objects",), "threshold"),
        (("objects",), "component"),
        (("classes", 0), "rigid"),
        (("classes", 0), "calibration"),
        (("classes", 0), "exemplars"),
        (("classes", 0, "verifier"), "occlusion_compensation"),
        (("classes", 0, "marks", 0), "scores"),
    ],
)
def test_a_field_of_format_2_in_format_1_is_refused_by_name(keys, key, file):
    header, tensors = contents(SAVED / "cnn-1.partwise")
    reduce(getitem, keys, header["model"])[key] = 0
    path = ".".join(map(str, ("model", *keys)))
    assert f"unknown field `{key}`{at(path)}" in refusal(file, header, tensors)


@pytest.mark.parametrize(
    "name",
    ["objects.posed", "objects.zoom", "classes.0.marks.0.xyxy", "classes.0.marks.0.strength"],
)
def test_a_misshapen_tensor_that_the_migration_rewrites_is_refused_by_name(name, file):
    header, tensors = contents(SAVED / "cnn-1.partwise")
    tensors[f"model.{name}"] = tensors[f"model.{name}"][None]
    assert f"model.{name} is not" in refusal(file, header, tensors)


@versions
@pytest.mark.parametrize(
    ("keys", "value", "wanted"),
    [
        (("classes", 0, "label"), 7, "`str`"),
        (("classes", 0, "median"), "40", "`float`"),
        (("classes", 0, "median"), True, "`float`"),
        (("classes", 0, "median"), None, "`float`"),
        (("classes", 0, "marks", 1, "right"), 0, "`bool`"),
        (("leaves", "chance"), 3.0, "`int`"),
        (("leaves", "chance"), False, "`int`"),
        (("leaves", "filters"), [1, 2], "(the name of a tensor|`object`)"),
        (("leaves", "filters"), "model.absent", "(the name of a tensor|`object`)"),
        (
            ("leaves", "filters"),
            "model.leaves.centre",
            "(the name of a tensor|`object`)",
        ),  # it is taken
        (("leaves",), "patches", "`object`"),
        (("classes",), 3, "`array`"),
        (("ranges", "rotate"), "90", "`float`"),
        (("hierarchy", "levels", 0, "stride"), 2, "`array`"),
        (("hierarchy", "levels", 0), [], "`object`"),
    ],
)
def test_a_wrong_type_is_refused_by_name(keys, value, wanted, version, file):
    header, tensors = contents(saved_copy("cnn", version, file))
    reduce(getitem, keys[:-1], header["model"])[keys[-1]] = value
    message = refusal(file, header, tensors)
    assert re.search(f"Expected {wanted}", message)
    assert message.endswith(at(".".join(map(str, ("model", *keys)))))


@versions
def test_a_whole_number_serves_as_a_number(version, file):
    header, tensors = contents(saved_copy("posed", version, file))
    header["model"]["ranges"]["rotate"] = 90
    assert repr(read_model(mended(file, header, tensors)).ranges.rotate) == "90.0"


@versions
@pytest.mark.parametrize("kind", VARIED)
def test_a_tensor_that_nothing_refers_to_is_refused_by_name(kind, version, file):
    header, tensors = contents(saved_copy(kind, version, file))
    message = refusal(file, header, tensors | {"model.notes": np.ones(3)})
    assert re.search("nothing refers to .*its tensor 'model.notes'", message)


@pytest.mark.parametrize(("version", "claimed"), [(1, 2), (2, 1), (1, 0), (2, "2"), (2, None)])
def test_a_file_that_claims_another_version_is_refused(version, claimed, file):
    header, tensors = raw(saved_copy("posed", version, file))
    with pytest.raises(PartwiseError, match="damaged"):
        read_model(mended_raw(file, header | {"format_version": claimed}, tensors))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda flat: flat[:-1], "model.classes.exemplars.grey is not as long as its arrays"),
        (
            lambda flat: np.append(flat, flat[0]),
            "some of its tensor 'model.classes.exemplars.grey'",
        ),
        (lambda flat: flat[None], "model.classes.exemplars.grey is not a flat tensor"),
    ],
)
def test_a_tensor_that_its_arrays_do_not_fill_is_refused_by_name(change, cause, file):
    header, tensors = raw(saved_copy("mixed", 2, file))
    tensors["model.classes.exemplars.grey"] = change(tensors["model.classes.exemplars.grey"])
    with pytest.raises(PartwiseError, match=cause):
        read_model(mended_raw(file, header, tensors))


def test_the_header_does_not_grow_with_the_classes(file):
    one, lengths = read_model(SAVED / "mixed-2.partwise"), []
    for count in (1, 300):
        many = with_classes(one, [0, 1] * count)
        write_model(many, file)
        lengths.append(int.from_bytes(file.read_bytes()[:8], "little"))
    assert lengths[1] < 1.1 * lengths[0]
    assert flattened(read_model(file)) == flattened(many)


def test_a_label_from_a_file_name_that_is_not_unicode_is_kept(file):
    label = b"R\xfcckschlag".decode("utf-8", "surrogateescape")
    write_model(renamed(read_model(SAVED / "posed-2.partwise"), {"flag": label}), file)
    assert read_model(file).classes[0].label == label
