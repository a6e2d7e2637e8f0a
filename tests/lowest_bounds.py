"""Prints users' dependencies, each pinned at its lower bound, for `make lowest`.

pip then refuses a bound that is no release, or that cannot be installed beside the others.
PyTorch and Triton stay as the `dev` extra has them: PyPI's other builds take several GB.
"""

import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for line in (*project["dependencies"], *extras["nn"], *extras["cluster"]):
        if not line.startswith("torch"):
            print(line.replace(">=", "==", 1))
