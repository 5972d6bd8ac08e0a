"""Rendering a template inside the shared page frame."""

import re
from pathlib import Path

from toyfast.report.controls import printable

_RIGHT_TO_LEFT = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
_RIGHT_TO_LEFT_RUN = re.compile(f"({_RIGHT_TO_LEFT}(?:[^A-Za-z\"';,]*{_RIGHT_TO_LEFT})?)")


def _prose(sentence: object) -> str:
    """Our own sentence, escaped. Arabic or Hebrew that it quotes must not pull the numbers after it along."""
    from markupsafe import Markup

    pieces = _RIGHT_TO_LEFT_RUN.split(str(sentence))
    pieces[1::2] = [Markup("<bdi>{}</bdi>").format(run) for run in pieces[1::2]]
    return Markup().join(pieces)


def render_page(template: Path, **values: object) -> str:
    """Fill a jinja2 template, escaping every value. It may extend "frame.html" and import "macros.html"."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent / "templates"]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["prose"] = _prose
    return printable(environment.get_template(template.name).render(values))
