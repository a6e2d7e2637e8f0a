"""The T and the L of Yuille and Mottaghi, and objects that share parts as in their figure 5.

python examples/letters.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from partwise.compose import Part, build, log_likelihood_ratio

bar = np.zeros((9, 9))
bar[3:6] = 1

# Figure 1: the same two bars, in two relations. Each lattice has a ninth of the places below it.
letters = build(
    leaves={"H": bar, "V": bar.T},
    parts=[
        Part("T", [("H", (0, 0)), ("V", (0, 1))], spread=0.2, joint=True),
        Part("L", [("V", (0, 0)), ("H", (1, 1))], spread=0.2, joint=True),
    ],
    stride=3,
    clutter=0.003,
)

# Figure 5: A and B share the part b, and each leaf is shared by two parts.
slash = np.abs(np.add.outer(np.arange(9), np.arange(9)) - 8) <= 1
shared = build(
    leaves={"gamma": bar, "delta": bar.T, "epsilon": slash},
    parts=[
        Part("a", [("delta", (0, 0)), ("epsilon", (1, 0))], spread=0.2, joint=True),
        Part("b", [("delta", (0, 1)), ("gamma", (0, 0))], spread=0.2, joint=True),
        Part("c", [("epsilon", (0, 0)), ("gamma", (1, 0))], spread=0.2, joint=True),
        Part("A", [("a", (0, 0)), ("b", (2, 0))], spread=0.3, joint=True),
        Part("B", [("b", (0, 0)), ("c", (0, 2))], spread=0.3, joint=True),
    ],
    stride=2,
)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, model, objects in (("letters", letters, "TTLL"), ("shared", shared, "AABB")):
        image, truth = model.sample(list(objects), size=(360, 216), seed=1)
        found = model.detect(image)
        print(f"{name}: drew {sorted(truth.labels)}, found {sorted(found.labels)}")

        picture = Image.fromarray(image).convert("RGB")
        draw = ImageDraw.Draw(picture)
        for each in found:
            ratio = log_likelihood_ratio(model, image, each.parse)
            parts = ", ".join(f"{child.part} at {child.xy}" for child in each.parse.children)
            print(f"  {each.label}, {ratio:.1f} nats: {parts}")
            draw.rectangle(each.xyxy, outline="red")
            draw.text((each.xyxy[2] + 2, each.xyxy[1]), each.label, "red")
        picture.save(folder / f"{name}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
