"""The switch that gives a class a pretrained network."""

import sys
import threading
import time
from contextlib import closing

import openpyxl
import pytest

import partwise
from partwise._backbone import network
from partwise._progress import tracked
from partwise._studio.actions import AddExample, AddMiss, EditClass, Erase, Remove, UseBackbone
from partwise._studio.handover import model_of
from partwise._studio.studio import Studio
from partwise._studio.tally import Entry
from partwise._studio.work import Place, Stroke, Switches
from tests.studio.plans import HALF, centres, write_plan
from tests.studio.running import served, until

pytestmark = pytest.mark.slow

PAGE, VALVE = Place(1, 1), 2  # and the id of the first class


def box(shape, number=0):
    first, last = centres(shape)[number] - HALF, centres(shape)[number] + HALF
    return first.real, first.imag, last.real, last.imag


class Trainer:
    """Stands in for learning with a backbone: it lasts until `may_end`, and gives a rigid class."""

    def __init__(self, monkeypatch):
        self.begun, self.corrections, self.may_end = [], [], threading.Event()
        learn, correct = partwise.learn, partwise.Model.correct

        def learning(data, *, backbone=None, **options):
            if backbone:
                self.begun.append((backbone, len(*data.values())))
                for _ in tracked(iter(self.may_end.is_set, True), 10**6, "Training parts"):
                    time.sleep(0.01)
                options["shape"] = "rigid"
            return learn(data, **options)

        def correcting(model, marks):
            self.corrections.append(len(marks))
            return correct(model, marks)

        monkeypatch.setattr(partwise, "learn", learning)
        monkeypatch.setattr(partwise.Model, "correct", correcting)


@pytest.fixture
def trainer(monkeypatch):
    return Trainer(monkeypatch)


@pytest.fixture
def plan(tmp_path):
    return write_plan(tmp_path / "plan.pdf", [1])


@pytest.fixture
def studio(plan):
    """With the valve switched on. It searches nothing until it is `running`."""
    with closing(Studio(plan.with_suffix(".studio"))) as studio:
        studio.open(plan)
        studio.act(AddExample("valve", PAGE, box("valve")))
        studio.act(UseBackbone(VALVE, on=True))
        yield studio


@pytest.fixture
def running(trainer, studio, monkeypatch):
    monkeypatch.setattr("partwise._studio.searching.warm_up", lambda: iter(()))
    studio.searcher.start()
    until(lambda: (studio.state(0)["training"] or {}).get("step") == "Training parts")
    return studio


def is_searched(studio, class_id):
    state = studio.state(0)
    assert state["failures"] == []
    [page] = state["pages"]
    return page["versions"].get(class_id) == studio.project.work.syllabi[class_id].version


def taught(studio):
    return studio.teacher.taught(studio.project.work.syllabi[VALVE])


def test_while_a_class_learns_others_are_searched_and_its_misses_can_be_added(trainer, running):
    flag, _ = running.act(AddExample("flag", PAGE, box("flag")))
    until(lambda: is_searched(running, flag))
    [mark] = running.act(AddMiss(VALVE, PAGE, (455, 205))).values()

    assert mark.match.centre == pytest.approx((450, 195), abs=2) and mark.match.tag == "V-1"
    assert mark.match.confidence > 0.9
    answer = running.parse(PAGE, Entry(VALVE, mark.match, "right"))
    assert mark.match.box[0] - 100 < answer["origin"][0] < mark.match.box[0]
    assert trainer.begun == [("facebook/dinov2-small", 1)] and not is_searched(running, VALVE)


def test_a_further_example_restarts_the_learning_and_undoing_the_switch_ends_it(trainer, running):
    running.act(AddExample("valve", PAGE, box("valve", 1)))
    until(lambda: len(trainer.begun) == 2)
    running.project.travel(back=True)
    assert running.project.travel(back=True)[0] == "Switch photographs on for valve"
    until(lambda: is_searched(running, VALVE) and not running.state(0)["training"])

    assert trainer.begun[1][1] == 2


def test_once_learned_it_is_only_corrected_until_an_example_that_it_began_with_changes(
    trainer, studio
):
    trainer.may_end.set()
    taught(studio)
    studio.act(AddExample("valve", PAGE, box("valve", 1)))
    studio.act(AddMiss(VALVE, PAGE, box("old valve")))
    taught(studio)
    studio.project.travel(back=True)
    studio.project.travel(back=True)
    taught(studio)
    studio.project.travel(back=False)
    studio.project.travel(back=False)
    with closing(Studio(studio.project.path)) as reopened:
        taught(reopened)
    assert (len(trainer.begun), trainer.corrections) == (1, [2])

    first, second = studio.project.work.examples
    studio.act(Remove(first.id))
    assert len(taught(studio).examples("symbol")) == 1 and len(trainer.begun) == 2
    studio.act(Erase(second.id, (Stroke(4, ((424, 182),)),)))
    taught(studio)
    assert len(trainer.begun) == 3


def test_a_chosen_network_replaces_the_projects_and_is_remembered(studio, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "my network").mkdir()
    studio.choose_backbone("my network")

    with closing(Studio(studio.project.path)) as reopened:
        assert reopened.project.work.classes[VALVE].backbone == reopened.backbone() == str(folder)
        reopened.project.travel(back=True)
        assert reopened.project.work.classes[VALVE].backbone == "facebook/dinov2-small"


def test_the_model_holds_several_such_classes_and_the_rigid_ones(trainer, studio):
    trainer.may_end.set()
    studio.act(AddExample("meter", PAGE, box("meter A")))
    flag, _ = studio.act(AddExample("symbol", PAGE, box("flag")))
    studio.act(UseBackbone(flag, on=True))

    found = model_of(studio).detect(studio.drawings.page(PAGE), threshold=0.9)

    assert sorted(each.label for each in found) == ["meter", *["symbol"] * 2, *["valve"] * 4]


def test_without_the_extra_the_page_says_what_to_install_and_keeps_the_count(person, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    network.cache_clear()
    person.box("valve", centres("valve")[0], HALF)
    assert person.settled() == {"valve": 4}
    assert "Downloads a pretrained network once (about 90 MB)" in person.text("#photographs-note")
    assert not person.one("#photographs").is_selected()

    person.click("#photographs")
    assert "pip install 'partwise[backbone]'" in until(lambda: person.text("#classes .notice"))
    assert person.settled() == {"valve": 4}

    person.click("#undo")
    until(lambda: not person.text("#classes .notice"))
    assert not person.one("#photographs").is_selected() and person.settled() == {"valve": 4}


def test_a_class_learns_with_a_network_and_its_marks_outwait_that_networks_absence(
    visitor, plan, tmp_path
):
    backbones = pytest.importorskip("tests.backbones")
    folder = backbones.tiny_resnet(tmp_path / "tiny")
    partwise.Document(plan)[0].draw((100, 100, 600, 300), (500, 200)).save(tmp_path / "two.png")
    with served(project := tmp_path / "two.studio", tmp_path / "two.png") as server:
        studio = server.studio
        studio.choose_backbone(str(folder))
        studio.searcher.set_stopped(True)
        studio.act(AddExample("valve", PAGE, (66, 66, 134, 134)))
        studio.act(EditClass(VALVE, switches=Switches("upright", mirror=False)))
        person = visitor.open(server.guard.address)
        person.click("#photographs")
        until(lambda: "Learning valve, which may take minutes" in person.text("#status"))
        until(lambda: is_searched(studio, VALVE), pause=0.2)

        assert person.settled() == {"valve": 2}
        *_, total = openpyxl.load_workbook(person.export("xlsx"))["Counts"].values
        assert total[-1] == 2
        assert partwise.load(person.export("partwise")).labels == ["valve"]

    folder.rename(tmp_path / "elsewhere")
    network.cache_clear()
    with closing(Studio(project)) as studio:
        studio.act(AddMiss(VALVE, PAGE, (316, 66, 384, 134)))
        with pytest.raises(partwise.PartwiseError, match="tiny is no folder"):
            taught(studio)
        # The model that is kept has the example, and does not claim the mark.
        assert studio.teacher.kept(studio.project.work.syllabi[VALVE])[0] == [VALVE + 1]
