from toyfast.report import render_page


def test_a_value_is_neither_markup_nor_able_to_reorder_the_page(tmp_path):
    (tmp_path / "page.html").write_text("<p>{{ text }} is clean</p>")
    page = render_page(tmp_path / "page.html", text="<b>\u202e\x1b")
    assert page == "<p>&lt;b&gt;\\u202e\\x1b is clean</p>"


def test_right_to_left_text_in_a_sentence_is_set_apart_from_its_numbers(tmp_path):
    (tmp_path / "page.html").write_text("{{ sentence|prose }}")
    thanks = "\u0634\u0643\u0631\u0627"
    page = render_page(tmp_path / "page.html", sentence=f"<i>holds {thanks} <> {thanks} 12% of the time")
    assert page == f"&lt;i&gt;holds <bdi>{thanks} &lt;&gt; {thanks}</bdi> 12% of the time"
