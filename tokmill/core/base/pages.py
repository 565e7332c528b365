"""Templates of HTML pages, in which users' text stays text."""

from pathlib import Path
from typing import Any


def page_template(folder: Path) -> Any:
    """Return the folder's `page.html`. Its filter `n` writes a number with thousands separators."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["n"] = "{:,}".format
    return environment.get_template("page.html")
