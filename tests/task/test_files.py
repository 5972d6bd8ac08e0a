import csv
import io
import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toyfast import ToyfastError, load_task
from toyfast.task import read_corpus, read_pairs, read_prompts

FIXTURE = Path(__file__).parent / "format_1"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "task")


def written(folder, name, text):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def test_a_task_folder_of_format_version_1_opens():
    task = load_task(FIXTURE)
    assert task.prompts[2] == 'Say "東京" in English'
    assert (task.answers, task.groups) == (["7", "2.5", "Tokyo"], ["sums", "sums", "words"])
    assert (task.max_new_tokens, task.judge) == (16, FIXTURE / "judge")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"prompt": " é, x", "answer": 7.50, "group": "g"}'),
        ("a.jsonl", '\ufeff\r\n{"Group": "g", "ANSWER": "7.50", "Prompt": " é, x", "id": null}\r\n \r\n'),
        ("a.csv", 'prompt,answer,group\n" é, x",7.50,g'),
        ("a.CSV", "\ufeff;;\r\nGroup; Answer ;PROMPT;\r\n\r\ng;7.50; é, x;\r\n;;;\r\n"),
        ("a.csv", "sep=|\r\nprompt|answer|group\r\n é, x|7.50|g\r\n"),
        ("a.csv", "My prompts, v2;;\nExported;today\n\nprompt;answer;group\n é, x;7.50;g"),
        ("a.csv", "prompt;answer;group\nprompt;answer;group\n é, x;7.50;g"),
        ("a.csv", "prompt\tanswer\tgroup\r é, x\t7.50\tg\r"),
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, name, text):
    table = read_prompts(written(tmp_path, name, text))
    assert (table.prompts, table.answers, table.groups) == ([" é, x"], ("7.50",), ("g",))


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")).filter(str.strip), min_size=1))
def test_text_stays_exactly_as_written(tmp_path, texts):
    table = io.StringIO()
    csv.writer(table).writerows([["text"], *([text] for text in texts)])
    lines = "\n".join(json.dumps({"text": text}, ensure_ascii=False) for text in texts)
    for path in written(tmp_path, "a.csv", table.getvalue()), written(tmp_path, "a.jsonl", lines):
        assert [document.text for document in read_corpus(path)] == texts


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", '{"prompt": "a"}\n\n{"prompt": ', "line 3: expected one JSON object"),
        ("a.jsonl", '{"question": "a"}', "line 1: expected the keys prompt"),
        ("a.jsonl", '{"prompt": "a", "Prompt": "b"}', "line 1: .*'prompt' is named twice"),
        ("a.jsonl", '{"prompt": "a", "answer": 1}\n{"prompt": "b"}', "line 2: expected a value for 'answer'"),
        ("a.jsonl", '{"prompt": "a", "answer": [1]}', "line 1: expected 'answer' to be text or a number"),
        ("a.jsonl", '{"prompt": ["a", "b"]}', "line 1: .*chat messages"),
        ("a.jsonl", '{"prompt": "\\ud83d"}', "line 1: .*half of a Unicode character"),
        ("a.jsonl", "\n", "expected rows with prompt, got none"),
        ("a.csv", "My prompts\nprompt\na", "line 1: .*could be a title or a row"),
        ("a.csv", "a,1\nprompt,answer\nz,2", "line 1: 'a,1' stands above the header on line 2"),
        ("a.csv", "question,answer\na,1", "line 1: expected a header with prompt"),
        ("a.csv", "sep=,\nTitle\nprompt,answer\na,\nb,2", "line 4: .*'answer', as on line 5"),
        ("a.csv", "prompt,group\na,x\nb, ", "line 3: .*'group', got only spaces"),
        ("a.jsonl", '{"prompt": "a", "prompt": "b"}', "line 1: .*'prompt' is named twice"),
        ("a.csv", "prompt,answer\na,1\nb, c,2", "line 3: expected 2 cells, got 3"),
        ("a.csv", 'prompt,answer\n"a,1\nb,2', "line 2: a quote is unclosed"),
        ("a.csv", "prompt,answer,Answer\na,1,2", "line 1: the column 'answer' is named twice"),
        ("a.csv", "prompt;answer\na;1,250", "line 2: the comma in '1,250'"),
        ("a.csv", b"prompt\ncaf\xe9", "line 2: not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_line_and_cause(tmp_path, name, text, message):
    with pytest.raises(ToyfastError, match=f"{name}.*{message}"):
        read_prompts(written(tmp_path, name, text))


def test_a_pair_may_have_chat_messages_and_an_empty_response(tmp_path):
    messages = [{"role": "user", "content": "hi"}]
    path = written(tmp_path, "a.jsonl", json.dumps({"prompt": messages, "response": ""}))
    assert read_pairs(path) == ([messages], [""])


def test_spaces_after_delimiters_are_text_unless_the_header_has_them_too(tmp_path):
    assert read_pairs(written(tmp_path, "a.csv", 'prompt, response\na, "b, c"')) == (["a"], ["b, c"])
    assert read_pairs(written(tmp_path, "a.csv", "prompt,response\na, b")) == (["a"], [" b"])


def test_a_row_that_is_cut_short_is_no_empty_response(tmp_path):
    with pytest.raises(ToyfastError, match="line 3: expected 2 cells, got only"):
        read_pairs(written(tmp_path, "a.csv", "prompt,response\na,\nb"))


def test_keys_nested_in_a_row_keep_their_case(tmp_path):
    message = {"Role": "user", "content": "hi", "tool": {"cityName": "Oslo"}}
    path = written(tmp_path, "a.jsonl", json.dumps({"prompt": [message], "notes": {"n": 1, "N": 2}}))
    assert read_prompts(path).prompts == [[{"role": "user", "content": "hi", "tool": {"cityName": "Oslo"}}]]


def test_task_toml_may_have_a_byte_order_mark_crlf_and_capitals(folder):
    text = (folder / "task.toml").read_text().replace("max_new", "Max_New")
    written(folder, "task.toml", "\ufeff" + text.replace("\n", "\r\n\r\n"))
    assert load_task(folder).fingerprint == load_task(FIXTURE).fingerprint


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('answer_pattern = "(\\S+)"', "single quotes"),
        ("answer_patern = '(a)'", "got 'answer_patern'"),
        ("max_new_tokens = '16'", "a whole number"),
        ("answer_pattern = '(a'", "not a regular expression"),
        ("answer_pattern = 'a'", "parentheses"),
        ("bare_response = '{{answer}}'", "expected text with {answer}"),
        ("bare_response = '{answer} {answer.__class__}'", "not a named group"),
        ("format_version = 2", "expected format_version 1"),
    ],
)
def test_bad_settings_are_refused_by_name(folder, text, message):
    written(folder, "task.toml", text)
    with pytest.raises(ToyfastError, match=f"task.toml: .*{message}"):
        load_task(folder)


def test_two_prompt_files_are_ambiguous(folder):
    written(folder, "data/eval_prompts.csv", "prompt\na")
    with pytest.raises(ToyfastError, match="keep one"):
        load_task(folder)


def test_a_judge_is_a_hub_id_only_where_the_task_has_no_such_folder(folder):
    written(folder, "task.toml", 'judge = "owner/name"')
    assert load_task(folder).judge == "owner/name"
    (folder / "owner").mkdir()
    assert load_task(folder).judge == folder / "owner" / "name"
