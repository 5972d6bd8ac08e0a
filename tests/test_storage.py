import errno

import pytest

from toyfast import ToyfastError
from toyfast.storage import (
    atomic_file,
    atomic_folder,
    check_replaceable,
    check_writable,
    read_json,
    read_text,
    write_json,
)

FAILURES = [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space left"), ToyfastError)]


def contents(folder):
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}


def write_folder(path, name):
    with atomic_folder(path, "model") as draft:
        (draft / name).write_text(name)


@pytest.mark.parametrize(("failure", "raised"), FAILURES)
def test_a_failed_write_leaves_the_previous_file_whole(tmp_path, failure, raised):
    write_json(tmp_path / "out.json", {"old": 1})
    before = contents(tmp_path)
    with pytest.raises(raised), atomic_file(tmp_path / "out.json") as draft:
        draft.write_text("half")
        raise failure
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("failure", "raised"), FAILURES)
def test_a_failed_write_leaves_the_previous_folder_whole(tmp_path, failure, raised):
    write_folder(tmp_path / "out", "old")
    before = contents(tmp_path)
    with pytest.raises(raised), atomic_folder(tmp_path / "out", "model") as draft:
        (draft / "half").write_text("")
        raise failure
    assert contents(tmp_path) == before


def test_our_own_folder_is_replaced(tmp_path):
    write_folder(tmp_path / "out", "old")
    write_folder(tmp_path / "out", "new")
    assert (tmp_path / "out" / "new").exists()
    assert not (tmp_path / "out" / "old").exists()


@pytest.mark.parametrize("started_as_ours", [False, True])
def test_a_folder_with_someone_elses_file_is_left_alone(tmp_path, started_as_ours):
    if started_as_ours:
        write_folder(tmp_path / "out", "old")
    (tmp_path / "out").mkdir(exist_ok=True)
    (tmp_path / "out" / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(ToyfastError, match=r"notes\.txt, which toyfast did not write"):
        write_folder(tmp_path / "out", "new")
    assert contents(tmp_path) == before


def test_a_folder_whose_file_was_edited_is_left_alone(tmp_path):
    write_folder(tmp_path / "out", "old")
    (tmp_path / "out" / "old").write_text("my edit")
    with pytest.raises(ToyfastError, match="old, which has changed since"):
        write_folder(tmp_path / "out", "new")
    assert (tmp_path / "out" / "old").read_text() == "my edit"


def test_a_folder_of_another_kind_is_left_alone(tmp_path):
    write_folder(tmp_path / "out", "weights")
    with (
        pytest.raises(ToyfastError, match="holds a model, not a review"),
        atomic_folder(tmp_path / "out", "review"),
    ):
        pass
    assert (tmp_path / "out" / "weights").exists()


def test_the_working_directory_stays_usable_when_it_is_the_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder(".", "first")
    write_folder(".", "second")
    assert read_text("second") == "second"


def test_text_is_read_as_written_without_its_byte_order_mark(tmp_path):
    (tmp_path / "file").write_bytes("\ufeffé\r\n".encode())
    assert read_text(tmp_path / "file") == "é\r\n"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"{\n\xe9}", "line 2: not UTF-8"),
        (b"{", "not valid JSON"),
        (b"[]", "JSON object"),
        (b"[" * 10**5, "JSON"),
    ],
    ids=["latin-1", "cut", "list", "deep"],
)
def test_an_unreadable_file_is_named_with_the_cause(tmp_path, data, message):
    (tmp_path / "bad.json").write_bytes(data)
    with pytest.raises(ToyfastError, match=rf"bad\.json.*{message}"):
        read_json(tmp_path / "bad.json")


@pytest.mark.parametrize("check", [check_writable, lambda path: check_replaceable(path, "result")])
def test_an_output_that_cannot_be_written_is_refused_before_the_work(tmp_path, monkeypatch, check):
    check(tmp_path / "new" / "out")
    (tmp_path / "file").touch()
    with pytest.raises(ToyfastError, match="to be a folder"):
        check(tmp_path / "file" / "deeper" / "out")
    # The superuser may write anywhere, so permissions cannot set this up.
    monkeypatch.setattr("os.access", lambda *_: False)
    with pytest.raises(ToyfastError, match="cannot write in"):
        check(tmp_path / "new" / "out")


def test_a_file_name_that_is_not_utf8_survives_in_a_result(tmp_path):
    result = {"prompts": "caf\udce9.csv"}
    write_json(tmp_path / "out.json", result)
    assert read_json(tmp_path / "out.json") == result
