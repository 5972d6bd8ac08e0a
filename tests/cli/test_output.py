"""What every verb shares: its tables, its JSON and its exit status."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

import pytest
from click.testing import CliRunner

from toyfast import interpret
from toyfast.cli import main
from toyfast.cli.output import print_json, print_table


@pytest.fixture
def search(tmp_path):
    (tmp_path / "corpus.jsonl").write_text('{"text": "评委"}\n', encoding="utf-8")
    return ["search", "--corpus", str(tmp_path / "corpus.jsonl")]


def test_a_piped_table_keeps_each_line_of_a_cell_in_its_column(capsys):
    print_table(["Key", "Text"], [("评委们", "one\ntwo"), (7, "a\tb\r")])
    assert capsys.readouterr().out.splitlines() == [
        "Key      Text",
        "────────────────────",
        "评委们   one",
        "         two",
        r"7        a       b\r",
    ]


def test_one_long_cell_does_not_widen_every_row(capsys):
    print_table(["Text", "Score"], [("x" * 100_000, 0), *[("y", 1)] * 100])
    printed = capsys.readouterr().out
    assert "x" * 100_000 in printed
    assert len(printed) < 130_000


def test_a_terminal_gets_a_table_that_fits_it_with_markup_and_escapes_as_text(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "40")
    print_table(["Text"], [["[red]\x1b]0;title\x07 " + "word " * 40]])
    printed = capsys.readouterr().out
    assert r"[red]\x1b]0;title\x07" in printed
    assert max(line.count("word") for line in printed.splitlines()) == 8


def test_dataclasses_print_as_objects_and_text_as_ascii(capsys):
    @dataclass(slots=True)
    class Row:
        text: str

    print_json({"rows": (Row("\x9b2J"),)})
    printed = capsys.readouterr().out
    assert printed.isascii()
    assert json.loads(printed) == {"rows": [{"text": "\x9b2J"}]}


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "Interrupted."),
        (MemoryError(), 2, "out of memory"),
        (OSError(28, "No space left on device"), 2, "No space left"),
        (ZeroDivisionError("a fault"), 70, "Traceback"),
    ],
)
def test_no_failure_exits_with_the_status_of_a_verdict(search, monkeypatch, error, status, message):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(interpret, "search", fail)
    result = CliRunner().invoke(main, search)
    assert result.exit_code == status
    assert message in result.stderr


def test_a_closed_pipe_ends_a_verb_quietly(search):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([sys.executable, "-m", "toyfast", *search], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_text_that_the_locale_lacks_is_escaped(search):
    result = CliRunner(charset="latin-1").invoke(main, search)
    assert r"\u8bc4\u59d4" in result.stdout
