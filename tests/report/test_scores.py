import re

import numpy as np
from PIL import Image

from partwise._evaluation import evaluate
from partwise._io.boxes import Annotation, CocoImage
from partwise._report.scores import Subject, write_box_scores


def test_the_causes_of_errors_are_counted_by_class(tmp_path):
    Image.new("L", (900, 20)).save(file := tmp_path / "a.png")
    true = [("a", 0), ("a", 100), ("a", 200), ("a", 300), ("a", 400), ("unknown", 500)]
    truth = [Annotation(label, (x, 0, 10, 10)) for label, x in true]
    found = [
        *(("a", 0, 0.9), ("a", 1, 0.8)),  # found twice
        ("a", 106, 0.9),  # badly placed, which is a false match and a miss
        ("<b>", 200, 0.9),  # taken for another class
        ("a", 300, 0.1),  # under the threshold; the box at 400 is never found
        ("a", 500, 0.9),  # on a class that is not scored
        *(("<b>", 700, 0.9), ("<b>", 800, 0.9)),  # on background
    ]
    labels, places, scores = zip(*found, strict=True)
    boxes = np.array([(x, 0, x + 10, 10) for x in places], float)
    result = evaluate([truth], [(boxes, np.array(scores), labels)], ["a", "<b>"])
    images = [CocoImage(1, "a.png", file, truth)]

    write_box_scores(tmp_path / "a.html", Subject("data", "1 image", {}), images, result)

    rows = re.findall(r'<th scope="row">(.*?)</tr>', (tmp_path / "a.html").read_text(), re.S)
    cells = [re.sub("<.*?>|&nbsp;", " ", row).split() for row in rows]
    assert [" ".join(row[:2] + row[3:]) for row in cells] == [
        "a 5 0 1 1 1 1 1 1 1 unknown (1), &lt;b&gt; (1)",
        "&lt;b&gt; 0 2 1 0 0 0 0 0 0 a (1)",
        "All 5 2 2 1 1 1 1 1 1",
    ]
