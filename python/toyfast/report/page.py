"""Rendering a template inside the shared page frame."""

from pathlib import Path

from toyfast.report.controls import printable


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
    return printable(environment.get_template(template.name).render(values))
