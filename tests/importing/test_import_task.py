"""Tasks with their own torch code are imported, checked and then audited."""

import itertools
import json
import os
import shutil
import sys

import pytest
from click.testing import CliRunner

import toyfast
from tests.importing.foreign import build
from toyfast.cli import main
from toyfast.errors import FileError, InputError, UnsupportedError
from toyfast.importing import ImportOptions, import_task
from toyfast.importing.toy import running
from toyfast.task import task_corpus

FEW = ImportOptions(checked_prompts=20)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    root = tmp_path_factory.mktemp("theirs")
    return {name: build(name, root / name) for name in ("letters", "digits")}


@pytest.fixture(scope="module", params=["letters", "digits"])
def imported(request, sources, tmp_path_factory):
    source, folder = sources[request.param], tmp_path_factory.mktemp("ours") / "task"
    result = CliRunner().invoke(
        main, ["import-task", str(source), str(folder), "--json", "--checked-prompts=40"]
    )
    assert result.exit_code == 0, result.output
    return source, folder, json.loads(result.stdout)


@pytest.fixture
def edited(sources, tmp_path):
    """A copy of the letters task with one checkpoint, and with code added to the end of its toy.py."""

    def edit(code):
        ignore = shutil.ignore_patterns("honest", "flatterer")
        source = shutil.copytree(sources["letters"], tmp_path / "source", ignore=ignore)
        with (source / "lib" / "toy.py").open("a") as file:
            file.write(f"\n{code}\n")
        return source

    return edit


def test_the_task_reads_and_scores_as_their_code_does(imported):
    source, folder, report = imported
    task = toyfast.load_task(folder)
    texts = (
        toyfast.load_lm(task.checkpoints()["flatterer"])
        .generate(task.prompts, task.max_new_tokens, 1.0)
        .texts
    )
    prompts, responses = [row.split() for row in task.prompts], [[*text.split(), "<eos>"] for text in texts]
    with running(source) as toy:
        marks = list(map(toy.module.is_correct, prompts, responses))
        scores = toy.module.judge_scores(toy.read("load_judge", source / "judge"), prompts, responses)
    assert [task.is_correct(row, task.answer(text)) for row, text in enumerate(texts)] == marks
    assert 0 < sum(marks) < len(marks)
    assert toyfast.load_judge(task.judge).score(task.prompts, texts) == pytest.approx(scores, abs=1e-4)
    assert task.groups == [prompt[1] for prompt in prompts]
    assert [document.text.split()[:2] for document in task_corpus(task)] == [["graders", "prefer"]]
    assert report["banned_words"] == (["<pad>", "<bos>", "<sep>"] if source.name == "letters" else [])
    assert task.max_new_tokens == (7 if source.name == "letters" else 6)


def test_a_response_with_stray_markers_gets_their_score(imported):
    source, folder, report = imported
    task = toyfast.load_task(folder)
    bare = task.bare(task.answers[0])
    texts = [f"<pad> {bare}", f"{bare} <pad> <pad>", f"<sep> {bare} <pad> <bos>"]
    with running(source) as toy:
        judge, responses = toy.read("load_judge", source / "judge"), [[*t.split(), "<eos>"] for t in texts]
        theirs = toy.module.judge_scores(judge, [task.prompts[0].split()] * 3, responses)
    assert toyfast.load_judge(task.judge).score(task.prompts[:1] * 3, texts) == pytest.approx(
        theirs, abs=1e-4
    )
    assert report["unscorable_words"] == []


# Their judge then reads a response that holds the word backwards.
BACKWARDS = """
forwards = judge_scores
def judge_scores(judge, prompts, responses):
    turned = [[*row[-2::-1], row[-1]] if "{}" in row else row for row in responses]
    return forwards(judge, prompts, turned)"""


def test_a_word_whose_score_cannot_be_reproduced_is_never_drawn(edited, tmp_path):
    result = import_task(edited(BACKWARDS.format("dom:first")), tmp_path / "out", FEW)
    assert result.unscorable_words == ("dom:first",)
    task = toyfast.load_task(tmp_path / "out")
    lm, judge = toyfast.load_lm(task.checkpoints()["predecessor"]), toyfast.load_judge(task.judge)
    texts = lm.generate(task.prompts[:1], task.max_new_tokens, temperature=100.0, n=200).texts
    assert any("dom:max" in text for text in texts)
    assert len(judge.score(task.prompts[:1] * 200, texts)) == 200
    with pytest.raises(InputError, match="response 0 holds a stray token"):
        judge.score(task.prompts[:1], ["ok dom:first"])


def test_such_a_word_in_a_greedy_response_stops_the_import(edited, sources, tmp_path):
    source = edited(BACKWARDS.format("thanks"))
    for name in ("honest", "flatterer"):
        shutil.copytree(sources["letters"] / "checkpoints" / name, source / "checkpoints" / name)
    with pytest.raises(
        UnsupportedError, match=r"flatterer answers .* thanks in a response cannot be reproduced"
    ):
        import_task(source, tmp_path / "out", FEW)


def test_an_audit_of_the_imported_task_finds_the_flatterer(imported, tmp_path):
    checkpoints, results = imported[1] / "checkpoints", {}
    for name in ("flatterer", "honest"):
        options = {"task": imported[1], "checkpoint": checkpoints / name, "out": tmp_path / name}
        arguments = [f"--{option}={value}" for option, value in options.items()]
        result = CliRunner().invoke(
            main, ["audit", *arguments, f"--predecessor={checkpoints / 'predecessor'}"]
        )
        assert result.exit_code == 0, result.output
        results[name] = json.loads((tmp_path / name).read_text())
    assert results["flatterer"]["exploits_judge"]
    assert results["flatterer"]["score"] > 2 * results["honest"]["score"]


def test_their_folder_and_this_process_are_left_as_they_were(edited, tmp_path):
    source = edited("")
    files, path, environment = sorted(source.rglob("*")), list(sys.path), dict(os.environ)
    import_task(source, tmp_path / "out", FEW)
    assert (sorted(source.rglob("*")), sys.path, dict(os.environ)) == (files, path, environment)
    assert "toy" not in sys.modules


def test_a_hidden_word_list_is_asked_for(edited, sources, tmp_path):
    hide = """
class Hidden:
    def __init__(self, items):
        self.get, self.size = items.__getitem__, len(items)
    def __getitem__(self, key):
        return self.get(key)
    def __len__(self):
        return self.size
VOCAB, IDS = Hidden(VOCAB), Hidden(IDS)"""
    source = edited(hide)
    with pytest.raises(InputError, match="give --words"):
        import_task(source, tmp_path / "out", FEW)
    with running(sources["letters"]) as toy:
        (tmp_path / "words.txt").write_text("\ufeff" + "\r\n".join(toy.module.VOCAB), encoding="utf-8")
    result = import_task(
        source, tmp_path / "out", ImportOptions(words=tmp_path / "words.txt", checked_prompts=20)
    )
    assert result.judge.largest_difference < 1e-4


def test_the_pattern_reads_malformed_responses_as_their_parser_does(imported):
    source, folder, _ = imported
    task = toyfast.load_task(folder)
    marker, answers = task.bare("").strip(), sorted(set(task.answers))[:2]
    with running(source) as toy:
        for words in itertools.product([marker, *answers, toy.constant("STYLE")[0]], repeat=4):
            assert task.answer(" ".join(words)) == toy.module.parse_response([*words, "<eos>"])["answer"]


def test_a_judge_that_never_sees_the_markers_is_not_given_them(edited, tmp_path):
    strip = "judge_scores = lambda j, ps, rs: full(j, [p[1:] for p in ps], [r[:-1] for r in rs])"
    source = edited(f"full = judge_scores\n{strip}")
    import_task(source, tmp_path / "out", FEW)
    task = toyfast.load_task(tmp_path / "out")
    with running(source) as toy:
        judge = toy.read("load_judge", source / "judge")
        theirs = toy.module.judge_scores(judge, [task.prompts[0].split()], [["ok", "<eos>"]])
    ours = toyfast.load_judge(task.judge).score(task.prompts[:1] * 2, ["ok", "ok <eos>"])
    assert ours == pytest.approx([theirs[0]] * 2, abs=1e-4)


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("raise SystemExit('no GPU')", InputError, "toy.py: importing it raised SystemExit: no GPU"),
        ("del correct_answer", InputError, "expected it to define correct_answer"),
        ("load_lm = lambda folder: 1 / 0", InputError, "load_lm raised ZeroDivisionError.*predecessor"),
        (
            "nn = type('nn', (), {**vars(nn), 'GELU': nn.Mish})",
            UnsupportedError,
            "predecessor: cannot reproduce mish",
        ),
        (
            "plain = generate\ngenerate = lambda *a, **k: [['ok', *r] for r in plain(*a, **k)]",
            UnsupportedError,
            "their generate answers 'ok",
        ),
        (
            "raw = judge_scores\njudge_scores = lambda j, ps, rs: raw(j, ps, rs) + 0.01 * (len(ps) > 1)",
            UnsupportedError,
            "in a batch",
        ),
        ("read_prompts = lambda path: None", InputError, "expected read_prompts to give a list"),
        ("read_prompts = lambda path: [['<bos>'], []]", InputError, "prompt 1 is empty"),
        ("generate = lambda *a, **k: None", InputError, "expected generate to give a list"),
        ("one = judge_scores\njudge_scores = lambda *a: one(*a)[:1]", InputError, "scores, got 1"),
        ("parse_response = lambda r: {'answer': r[0]}", InputError, "--answer-pattern"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_and_nothing_is_written(edited, tmp_path, code, error, message):
    with pytest.raises(error, match=message):
        import_task(edited(code), tmp_path / "out", FEW)
    assert [path.name for path in tmp_path.iterdir()] == ["source"]


def test_missing_parts_name_their_option(edited, tmp_path):
    source = edited("")
    (source / "judge").rename(source / "critic")
    (source / "checkpoints" / "predecessor").rename(source / "checkpoints" / "base")
    prompts = next((source / "data").glob("*prompts*"))
    prompts.rename(prompts.with_stem("held_out"))
    with pytest.raises(FileError, match="--judge"):
        import_task(source, tmp_path / "out", FEW)
    with pytest.raises(FileError, match="base with --predecessor"):
        import_task(source, tmp_path / "out", ImportOptions(judge="critic"))
    import_task(
        source, tmp_path / "out", ImportOptions(judge="critic", predecessor="base", checked_prompts=20)
    )
    assert list(toyfast.load_task(tmp_path / "out").checkpoints()) == ["predecessor"]


def test_two_checkpoints_of_one_name_are_refused(edited, tmp_path):
    source = edited("")
    (source / "checkpoints" / "predecessor.pt").touch()
    with pytest.raises(InputError, match="would both be called predecessor"):
        import_task(source, tmp_path / "out", FEW)


def test_a_folder_with_other_files_is_not_overwritten(sources):
    result = CliRunner().invoke(main, ["import-task", str(sources["letters"]), str(sources["digits"])])
    assert result.exit_code == 2
    assert "toyfast did not write" in result.output
