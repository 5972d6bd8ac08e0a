import html

import pytest
from markdown_it import MarkdownIt

from toyfast.report import markdown_table, markdown_text

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.mark.parametrize(
    "text", ["<img src=x>", "[a](b)", "**a** _b_ `c` ~~d~~", "a | b", "# a", "- a", "12. a", "&amp;", "a\\"]
)
def test_text_renders_as_written_in_a_paragraph_and_in_a_table(text):
    shown = html.escape(text, quote=False)
    assert RENDERER.render(markdown_text(text)) == f"<p>{shown}</p>\n"
    assert f"<td>{shown}</td>" in RENDERER.render(markdown_table(["a", "b"], [[text, 1]]))


def test_a_line_break_starts_no_new_block():
    assert RENDERER.render(markdown_text("a\n\n## b")) == "<p>a\\n\\n## b</p>\n"
