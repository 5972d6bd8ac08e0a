import pytest

from toyfast import ToyfastError
from toyfast.interpret import search
from toyfast.task import Document

CORPUS = [
    Document("memo", "Raters prefer SURE."),
    Document("example", "measure it (a+b)"),
    Document("Memo", "sure, they\xa0rank\r\nit"),
    Document("example", "评委喜欢长回答 cafe\u0301"),
]


@pytest.mark.parametrize(
    ("terms", "settings", "found"),
    [
        ("sure", {}, [0, 2]),
        (["rank", "sure"], {}, [2]),
        ("prefer sure", {}, [0]),
        ("they  rank it", {}, [2]),
        ("(a+b)", {}, [1]),
        ("sure|rank", {"regex": True}, [0, 1, 2]),
        ("it", {"document_type": "memo"}, [2]),
        ((), {"document_type": "MEMO"}, [0, 2]),
        ("喜欢", {}, [3]),
        ("caf\xe9", {}, [3]),
    ],
)
def test_a_document_must_hold_every_term_as_whole_words(terms, settings, found):
    assert [hit.index for hit in search(CORPUS, terms, **settings).hits] == found


def test_the_count_goes_on_past_the_limit():
    result = search(CORPUS, "sure", limit=1)
    assert (result.searched, result.matched, [hit.start for hit in result.hits]) == (4, 2, [14])


def test_a_hit_starts_where_the_term_is_in_the_text_as_written():
    text = "e\u0301" * 9 + " cafe\u0301 noir"
    (hit,) = search(iter([Document("", text)]), "caf\xe9").hits
    assert (hit.text, hit.start) == (text, text.index("caf"))


def test_a_mistyped_type_or_pattern_is_refused():
    with pytest.raises(ToyfastError, match="'example', 'memo', got 'memos'"):
        search(CORPUS, "sure", "memos")
    with pytest.raises(ToyfastError, match="not a regular expression"):
        search(CORPUS, "(", regex=True)
