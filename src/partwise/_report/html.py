"""Writing an HTML page from a template. Everything that it shows is inside the one file."""

import re
from pathlib import Path
from typing import Any

import jinja2

from partwise._io.files import replacing

_FOLDER = Path(__file__).parent
_IMPORT = re.compile(r'^import \{[^}]*\} from "([^"]+)";\n', re.MULTILINE)


def write_page(path: Path, template: str, **values: Any) -> None:
    """Values are escaped, so text stays text. An iterator among them is read as it is written."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([_FOLDER / "templates", _FOLDER.parent / "_web"]),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals["script"] = lambda name: _joined(_FOLDER / "scripts" / name, set())
    with replacing(path) as file:
        for text in environment.get_template(template).generate(values):
            # A file name need not be valid Unicode.
            file.write(text.encode(errors="backslashreplace"))


def _joined(module: Path, seen: set[Path]) -> str:
    """A JavaScript module with those that it imports put in their place, each once.

    They share one scope, so no two may declare the same name.
    """
    if module.resolve() in seen:
        return ""
    seen.add(module.resolve())
    source = module.read_text(encoding="utf-8")
    return _IMPORT.sub(lambda found: _joined(module.parent / found[1], seen), source)
