from toyfast.report import render_page


def test_a_value_is_neither_markup_nor_able_to_reorder_the_page(tmp_path):
    (tmp_path / "page.html").write_text("<p>{{ text }} is clean</p>")
    page = render_page(tmp_path / "page.html", text="<b>\u202e\x1b")
    assert page == "<p>&lt;b&gt;\\u202e\\x1b is clean</p>"
