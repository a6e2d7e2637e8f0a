"""The review, the totals and the tags, in a browser."""

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from tests.studio.plans import HALF, centres
from tests.studio.running import until

pytestmark = pytest.mark.slow


def shelves(person):
    person.settled()
    return [int(each.split()[-1]) for each in person.texts("#shelves button")]


def test_a_picked_match_is_shown_with_its_ink_and_its_parts(counting):
    counting.click_at(centres("valve")[2])

    assert counting.text("#picked") == "valve · V-2"
    assert "turned -90°" in counting.text("#about")
    until(lambda: counting.text("#parts-text").endswith(" parts"))
    matched, missing, extra = (int(e.split("%")[0]) for e in counting.texts("#shares > span"))
    assert matched > 95 and missing < 5 and extra < 5


def test_single_keys_give_a_verdict_and_move_on_and_can_be_undone(counting):
    counting.press(Keys.RIGHT, "a", "a", "x")

    assert counting.settled() == {"valve": 5}
    assert counting.table("By symbol")[1] == ["valve", "3", "2", "5"]

    counting.press("z", "z", holding=Keys.CONTROL)
    assert counting.settled() == {"valve": 6}
    assert counting.table("By symbol")[1] == ["valve", "2", "4", "6"]

    counting.press("y", "y", holding=Keys.CONTROL)
    assert counting.settled() == {"valve": 5}
    assert not counting.one("#redo").is_enabled()


def test_undo_comes_back_to_its_match_so_that_the_next_key_mends_the_slip(counting):
    counting.press(Keys.RIGHT)
    first = counting.text("#picked")

    counting.press("a")
    counting.press("z", holding=Keys.CONTROL)

    until(lambda: counting.text("#picked"), 60)
    assert counting.text("#picked") == first and "unchecked" in counting.text("#about")
    counting.press("x")
    assert shelves(counting) == [4, 5, 1]


def test_arrows_go_through_the_gallery_after_a_click_on_the_threshold(counting):
    counting.click("#threshold")
    counting.settled()
    before = counting.text("#threshold-text")

    counting.press(Keys.RIGHT)

    assert counting.text("#threshold-text") == before and counting.text("#picked")


def test_many_are_marked_at_once_and_no_threshold_overrides_a_mark(counting):
    counting.drag(350 + 100j, 800 + 300j, holding=Keys.SHIFT)
    assert counting.text("#picked") == "2 matches picked"
    counting.press("x")
    counting.settled()
    counting.one("#threshold").send_keys(Keys.HOME)
    counting.settled()

    assert shelves(counting)[2] == 2
    counting.click("[data-shelf=wrong]")
    counting.press("a", holding=Keys.CONTROL)
    counting.press("a")
    counting.one("#threshold").send_keys(Keys.END)
    counting.settled()
    assert counting.table("By symbol")[1][:2] == ["valve", "3"]
    assert shelves(counting)[2] == 0


def test_a_key_marks_nothing_once_its_match_is_no_longer_shown(counting):
    counting.press(Keys.RIGHT)
    counting.click("[data-shelf=wrong]")

    counting.press("x")

    assert counting.settled() == {"valve": 6}


def test_a_click_adds_a_miss_which_teaches_the_class_its_style(counting):
    counting.press("m")

    counting.click_at(centres("old valve")[0] + 6 - 5j)

    assert counting.settled() == {"valve": 8}
    assert counting.table("By tag")[1:] == [
        ["valve", "=V-2", "0", "1", "1"],
        ["valve", "V-1", "1", "1", "2"],
        ["valve", "V-2", "0", "1", "1"],
        ["valve", "V-3", "1", "1", "2"],
        ["valve", "no tag", "0", "2", "2"],
    ]
    counting.click("#undo")
    assert counting.settled() == {"valve": 6}


def test_a_match_is_relabelled_by_its_new_symbols_number(counting):
    counting.box("flag", centres("flag")[0], HALF)
    assert counting.settled() == {"valve": 6, "flag": 3}

    counting.click_at(centres("valve")[1])
    counting.press("2")

    counting.settled()
    by_symbol = counting.table("By symbol")
    assert by_symbol[2][:2] == ["flag", "2"]
    counting.click_at(centres("valve")[1])
    assert counting.text("#picked") == "flag · V-1"
    assert counting.text("#about").startswith("Accepted")


def test_a_tag_filters_the_gallery(counting):
    counting.click("[data-shelf=counted]")
    counting.click("#tag")

    Select(counting.one("#tag")).select_by_visible_text("V-1 (2)")

    assert shelves(counting) == [1, 2, 0]
    assert counting.texts(".card .clipped") == ["V-1", "V-1"]
