"""Reports for people: one offline HTML file, or Markdown. Users' and models' text stays text in both."""

from toyfast.report.controls import printable
from toyfast.report.markdown import markdown_table, markdown_text
from toyfast.report.page import render_page

__all__ = ["markdown_table", "markdown_text", "printable", "render_page"]
