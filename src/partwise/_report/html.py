"""Writing an HTML page from a template. Everything that it shows is inside the one file."""

from pathlib import Path
from typing import Any

import jinja2

from partwise._io.files import replacing


def write_page(path: Path, template: str, **values: Any) -> None:
    """Values are escaped, so text stays text. An iterator among them is read as it is written."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    with replacing(path) as file:
        for text in environment.get_template(template).generate(values):
            # A file name need not be valid Unicode.
            file.write(text.encode(errors="backslashreplace"))
