import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import partwise
from partwise._cli.main import main
from partwise._studio.actions import (
    AddExample,
    AddRegion,
    EditClass,
    Erase,
    Remove,
    SetVerdict,
    Target,
)
from partwise._studio.handover import model_of
from partwise._studio.project import Project
from partwise._studio.studio import Studio
from partwise._studio.tally import Entry
from partwise._studio.work import Match, Place, Stroke
from tests.studio.plans import write_plan

SAVED = Path(__file__).parent / "saved"
PAGE, BOX = Place(1, 1), (166, 166, 234, 234)


@pytest.fixture
def studio(plan):
    """Which searches nothing."""
    with closing(Studio(plan.with_suffix(".studio"))) as studio:
        studio.open(plan)
        studio.act(AddExample("valve", PAGE, BOX))
        yield studio


def verdict(studio, x, word, confidence=0.6):
    (left, top), class_id = (100 * x, 600), min(studio.project.work.classes)
    corners = Match.upright((left, top, left + 50, top + 50), "").corners
    return SetVerdict([Target(PAGE, Entry(class_id, Match(corners, confidence), "example"))], word)


STEPS = st.one_of(
    st.tuples(st.integers(0, 3), st.sampled_from(["right", "wrong", "unchecked"])),
    st.sampled_from(["undo", "redo", "region", "example", "threshold", "delete"]),
)


@settings(max_examples=12)
@given(st.lists(STEPS, max_size=12))
def test_undo_and_redo_walk_through_the_states_and_the_file_has_the_last(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("walk") / "plan.studio"
    with closing(Studio(path)) as studio:
        studio.open(write_plan(path.with_suffix(".pdf")))
        project, states, now = studio.project, [studio.project.work.items], 0
        for n, step in enumerate(steps):
            shape = min(project.work.classes, default=None)
            if step in ("undo", "redo"):
                project.travel(back=step == "undo")
                now = max(0, now - 1) if step == "undo" else min(len(states) - 1, now + 1)
            elif step == "region":
                studio.act(AddRegion(PAGE, (0, 0, n + 1, 9), True, False))
            elif shape is None or step == "example":
                studio.act(AddExample("valve", PAGE, BOX))
            elif step == "threshold":
                studio.act(EditClass(shape, threshold=0.1 + n / 20))
            else:
                studio.act(Remove(shape) if step == "delete" else verdict(studio, *step))
            if step not in ("undo", "redo") and project.work.items != states[now]:
                states[now + 1 :], now = [project.work.items], now + 1
            assert project.work.items == states[now]
        with closing(Project(path)) as again:
            assert again.work.items == states[now]
    assert sorted(each.name for each in path.parent.iterdir()) == ["plan.pdf", "plan.studio"]


def test_two_processes_on_one_project_lose_none_of_each_others_marks(studio):
    with closing(Studio(studio.project.path)) as other:
        for x, each in enumerate((studio, other, studio, other)):
            each.act(verdict(each, x, "right"))
    studio.check_files()

    assert [each.match.box[0] for each in studio.project.work.marks] == [0, 100, 200, 300]


def test_a_second_verdict_on_a_match_replaces_the_first(studio):
    studio.act(verdict(studio, 1, "right"))
    studio.act(verdict(studio, 1.02, "wrong"))

    assert [each.right for each in studio.project.work.marks] == [False]


def test_only_a_mark_that_the_model_did_not_expect_starts_a_new_search(studio):
    [before] = studio.project.work.syllabi.values()
    studio.act(verdict(studio, 1, "right", 0.99))
    studio.act(EditClass(before.shape.id, name="gate", threshold=0.7))
    [same] = studio.project.work.syllabi.values()
    studio.act(verdict(studio, 2, "wrong", 0.99))
    [after] = studio.project.work.syllabi.values()

    assert before.version == same.version != after.version


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (AddExample(" ", PAGE, BOX), "needs a name"),
        (AddExample("a", PAGE, (-50, 0, 2, 50)), "too small, or is off the page"),
        (Erase(3, (Stroke(200, ((200, 200),)),)), "erases the whole example"),
        (AddExample("a", Place(1, 3), BOX), "plan.pdf has no page 3"),
        (EditClass(99, name="a"), "no longer in the project"),
        (Remove(3), "the only example of valve"),
    ],
)
def test_an_action_that_cannot_be_done_says_why_and_changes_nothing(studio, action, cause):
    before = studio.project.work.items
    with pytest.raises(partwise.PartwiseError, match=cause):
        studio.act(action)
    assert studio.project.work.items == before


def test_a_loose_box_shrinks_to_its_ink(studio):
    studio.act(AddExample("flag", PAGE, (380, 400, 520, 490)))

    # The flag's strokes are 3 px wide, from 430, 422 to 476, 478.
    assert studio.project.work.examples[-1].match.box == pytest.approx((424, 416, 482, 484), abs=1)


@pytest.mark.parametrize("keep_marks", [False, True])
def test_a_new_version_of_a_drawing_takes_the_old_ones_place(studio, plan, keep_marks):
    studio.act(verdict(studio, 1, "right"))
    write_plan(plan, [2, 1])

    new = studio.drawings.renew(1, keep_marks=keep_marks)

    work = studio.project.work
    assert work.places() == [(new, 1), (new, 2)] and work.drawings[new].name == "plan.pdf"
    assert [each.place for each in work.marks] == [(new if keep_marks else 1, 1)]


@pytest.mark.slow
def test_a_class_outlasts_its_drawing(studio, plan):
    other = partwise.Document(write_plan(plan.with_name("other.pdf"), [2]))[0]
    plan.unlink()

    assert len(model_of(studio).detect(other)) == 2


def test_a_copy_of_a_drawing_counts_too_and_the_same_file_once(studio, plan):
    for path in (plan, shutil.copy(plan, plan.with_name("level 2.pdf"))):
        studio.open(Path(path))

    assert [e.name for e in studio.project.work.drawings.values()] == ["plan.pdf", "level 2.pdf"]


def test_the_demo_and_its_symbols_give_way_to_the_users_drawing(tmp_path, plan):
    with closing(Studio(tmp_path / "partwise.studio")) as studio:
        studio.open_demo()
        studio.act(AddExample("Diffuser", PAGE, (2980, 272, 3070, 362)))
        new = studio.open(plan)

        assert studio.project.work.places() == [(new, 1), (new, 2)]
        assert not studio.project.work.classes


def test_a_project_follows_a_drawing_that_moves_with_it_or_that_it_leaves_behind(studio, plan):
    (far := plan.parent / "far" / "away").mkdir(parents=True)
    with closing(Studio(Path(shutil.copy(studio.project.path, far)))) as alone:
        assert alone.drawings.path(alone.project.work.drawings[1]) == plan
        moved = plan.rename(far / plan.name)
        assert alone.drawings.path(alone.project.work.drawings[1]) == moved


@pytest.mark.parametrize("kind", ["text", "database"])
def test_a_file_that_is_no_project_is_left_as_it_is(tmp_path, kind):
    path = tmp_path / "mine"
    if kind == "text":
        path.write_text("my notes")
    else:
        with closing(sqlite3.connect(path)) as other:
            other.execute("CREATE TABLE mine (x)")
    before = path.read_bytes()
    with pytest.raises(partwise.PartwiseError, match="mine is not a studio project"):
        Project(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("PRAGMA user_version = 2", "from a newer partwise"),
        ("UPDATE items SET item = '{' WHERE id = 2", "cannot open the project"),
        ("DELETE FROM items WHERE id = 2", "cannot open the project"),
    ],
)
def test_a_newer_or_damaged_project_is_refused_by_name(studio, change, cause):
    with closing(sqlite3.connect(studio.project.path, isolation_level=None)) as file:
        file.execute(change)
    with pytest.raises(partwise.PartwiseError, match=cause):
        Project(studio.project.path)


def exported(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(["export", *map(str, arguments)])
    return ended.value.code


@pytest.mark.slow
def test_a_project_of_format_1_opens_whole_and_is_exported_by_the_command(tmp_path):
    shutil.copytree(SAVED, tmp_path, dirs_exist_ok=True)
    project = tmp_path / "plan-1.studio"

    assert exported(project, "-o", tmp_path / "counts.xlsx") == 0
    assert exported(project, "-o", tmp_path / "symbols.partwise") == 0

    # Each page's legend is left out. One old valve was added, and one flag rejected.
    assert [
        row[1:] for row in openpyxl.load_workbook(tmp_path / "counts.xlsx")["Counts"].values
    ] == [
        ("Page", "valve", "flag"),
        (1, 4, 1),
        (2, 2, 1),
        (None, 6, 2),
    ]
    model = partwise.load(tmp_path / "symbols.partwise")
    assert {each: model.settings(each)["threshold"] for each in model.labels} == {
        "valve": 0.6,
        "flag": 0.5,
    }
    with closing(Project(project)) as opened:
        assert len(opened.work.examples[0].erased) == 1
        assert opened.travel(back=True)[0] == "Reject a match"


def test_an_export_of_an_unfinished_project_says_so(studio, tmp_path, capsys):
    assert exported(studio.project.path, "-o", tmp_path / "counts.xlsx") == 0

    assert "the search is unfinished on 2 pages" in capsys.readouterr().err
    *_, last = openpyxl.load_workbook(tmp_path / "counts.xlsx")["Counts"].values
    assert last[0] == "Total so far"


def test_a_changed_drawing_stays_in_the_workbook_and_is_not_marked_up(studio, plan, capsys):
    write_plan(plan, [2, 1])

    assert exported(studio.project.path, "-o", plan.with_name("counts.xlsx")) == 0
    assert exported(studio.project.path, "-o", plan.with_name("marked.pdf")) == 1

    assert "1 match, written" in (err := capsys.readouterr().err) and "plan.pdf has changed" in err
