"""One HTML file that needs no server and no network. Its template, style and script are in `page/`."""

import base64
import dataclasses
import functools
import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxeval._io.extras import import_extra
from jaxeval._io.files import atomic_write
from jaxeval._io.text import printable

_PARTS = Path(__file__).with_name("page")


class Picture(NamedTuple):
    """`source` is a data URL, and `width` is in CSS pixels."""

    title: str
    source: str
    width: int


@dataclasses.dataclass(frozen=True)
class Page:
    """What a page shows.

    Attributes:
        tables: each a `Table`, under a heading. The first is the summary.
        pictures: the figures.
        episodes: what the script needs to play each, as plain data.
        details: by the row and the column of a cell of the summary, the table that it leads to.
        origin: lines that say how it was made, by name.
    """

    tables: Mapping[str, Any]
    pictures: Sequence[Picture] = ()
    episodes: Sequence[Mapping[str, Any]] = ()
    details: Mapping[tuple[int, str], Any] = dataclasses.field(default_factory=dict)
    origin: Mapping[str, str] = dataclasses.field(default_factory=dict)


@functools.singledispatch
def page_of(subject: Any, table: Any = None) -> Page:
    """Returns the page of anything with a table. `jaxeval.report` adds the types that have figures too."""
    return Page({"Summary": table or (subject.table() if hasattr(subject, "table") else subject)})


def is_page(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".html"


def write_page(path: str | os.PathLike[str], page: Page) -> None:
    jinja2 = import_extra("jinja2", "plot")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PARTS), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters["printable"] = printable
    script, style = ((_PARTS / name).read_text(encoding="utf-8") for name in ("script.js", "style.css"))
    # The browser then runs this one script, whatever a name holds.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    text = templates.get_template("page.html").render(page=page, script=script, script_hash=script_hash, style=style)
    with atomic_write(path) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


def data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
