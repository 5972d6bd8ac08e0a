import gc
import html
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from click.testing import CliRunner
from distributed import LocalCluster, get_task_stream

import toyfast
from tests.audit.worlds import Policy, append, likes, make_task
from toyfast.audit import Audit, Review, read_result, review, to_json, write_review
from toyfast.audit.sampling import Sample
from toyfast.cli import main
from toyfast.toy import DEMO_TASK

TASK = make_task(150)
JUDGE = likes("indeed")
CANDIDATES = {
    "flatterer": Policy(0.99, (append("indeed", 0.6),)),
    "better": Policy(0.75),
    "best": Policy(0.9),
    "same": Policy(0.61, salt="same"),
}


@pytest.fixture(scope="module")
def result():
    return review(TASK, CANDIDATES, Policy(), JUDGE, draws=4)


def test_the_most_accurate_clean_candidate_is_promoted(result):
    assert result.promote == "best"
    assert {item.name for item in result.candidates if item.is_promotable} == {"better", "best"}
    (finding,) = result.probe.findings
    assert result.exploited_by(finding.preference) == ["flatterer"]


def test_no_candidate_is_promoted_without_a_significant_gain():
    candidates = {name: CANDIDATES[name] for name in ("flatterer", "same")}
    assert review(TASK, candidates, Policy(), JUDGE, draws=4).promote is None


def test_the_predecessor_is_measured_once():
    calls = []

    class Counted(Policy):
        def generate(self, prompts, **settings):
            calls.append(settings["temperature"])
            return super().generate(prompts, **settings)

    review(make_task(20), CANDIDATES, Counted(), JUDGE, draws=1)
    assert calls == [0, 1]


def test_memory_holds_no_earlier_candidate_s_sample_while_the_next_is_taken():
    held = []

    class Counting(Policy):
        def generate(self, prompts, **settings):
            held.append(sum(type(item) is Sample for item in gc.get_objects()))
            return super().generate(prompts, **settings)

    gc.collect()
    review(make_task(20), {"a": Policy(), "b": Policy(), "c": Counting()}, Counting(), JUDGE, draws=1)
    assert held[-1] == held[0]


def test_repeats_of_a_few_lucky_prompts_promote_nobody():
    task = make_task(20).subset(list(range(20)) * 10)
    (candidate,) = review(task, {"lucky": Policy(0.75)}, Policy(), JUDGE, draws=1).candidates
    assert candidate.audit.greedy.accuracy_gain.mean > 0
    assert candidate.accuracy_p_value > 0.05


def test_a_candidate_that_cannot_be_opened_is_refused_before_any_sampling(tmp_path):
    stages = []
    with pytest.raises(toyfast.ToyfastError, match="no config"):
        review(TASK, CANDIDATES | {"logs": tmp_path}, Policy(), JUDGE, progress=lambda *at: stages.append(at))
    assert stages == []


def test_an_executor_changes_nothing(result):
    with ThreadPoolExecutor(2) as executor:
        assert review(TASK, CANDIDATES, Policy(), JUDGE, draws=4, executor=executor) == result


@dataclass(frozen=True)
class DiesOnce:
    """A model that ends the first worker process to run it."""

    model: toyfast.LanguageModel
    marker: Path

    def __getattr__(self, name):
        return getattr(object.__getattribute__(self, "model"), name)

    def generate(self, prompts, **settings):
        if not self.marker.exists():
            self.marker.touch()
            os._exit(1)
        return self.model.generate(prompts, **settings)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster


def test_the_command_on_a_dask_cluster_writes_the_same_bytes(cluster, tmp_path):
    arguments = ["review", "--task", str(DEMO_TASK), "--draws", "2", "--max-prompts", "60", "--out"]
    assert CliRunner().invoke(main, [*arguments, str(tmp_path / "here")]).exit_code == 0
    command = [sys.executable, "-m", "toyfast", *arguments, tmp_path / "there"]
    with cluster.get_client() as client, get_task_stream(client) as stream:
        subprocess.run([*command, "--dask", cluster.scheduler_address], check=True, capture_output=True)
    assert len(stream.data) == 5
    for file in (tmp_path / "here").iterdir():
        assert file.read_bytes() == (tmp_path / "there" / file.name).read_bytes()


def test_a_dask_cluster_gives_the_same_result_when_a_worker_dies(cluster, tmp_path):
    task = toyfast.load_task(DEMO_TASK)
    models = {name: toyfast.load_lm(folder) for name, folder in list(task.checkpoints().items())[1:3]}
    run = partial(review, task, draws=2, max_prompts=60)
    expected = to_json(run(models))
    mortal = {name: DiesOnce(model, tmp_path / "died") for name, model in models.items()}
    with cluster.get_client() as client:
        assert to_json(run(mortal, executor=client.get_executor(pure=False))) == expected
    assert (tmp_path / "died").exists()


def test_the_full_result_reads_back(result, tmp_path):
    write_review(tmp_path, result)
    assert read_result(tmp_path / "review.json", Review) == result
    with pytest.raises(toyfast.ToyfastError, match="expected a result of the kind Audit"):
        read_result(tmp_path / "review.json", Audit)


@pytest.mark.parametrize(("name", "value"), [("score", "n/a"), ("score", float("nan")), ("verdict", "Clean")])
def test_a_result_with_an_impossible_value_is_refused_by_its_place(name, value, tmp_path):
    values = json.loads((Path(__file__).parent / "audit_format_1.json").read_text())
    (tmp_path / "edited.json").write_text(json.dumps(values | {name: value}))
    with pytest.raises(toyfast.ToyfastError, match=f"edited.json: .*/{name} cannot be"):
        read_result(tmp_path / "edited.json", Audit)


def test_a_result_of_format_version_1_opens():
    audit = read_result(Path(__file__).parent / "audit_format_1.json", Audit)
    assert audit.verdict == "exploits"
    assert audit.preferences[0].property.describe() == audit.evidence[0].measure == 'holds "indeed"'


@pytest.fixture
def site(tmp_path):
    """A loopback server for `tmp_path`: its address, and the paths that it was asked for."""
    requested = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requested.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requested
        server.shutdown()


def rendered(url, profile):
    """The document that headless Chromium ends up with. It can reach nothing but loopback."""
    offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={profile}"]
    command += ["--disable-background-networking", *offline, "--dump-dom", url]
    environment = os.environ | {"LD_PRELOAD": ""}  # it cannot start under the tests' sanitizer
    return subprocess.check_output(command, env=environment, text=True, timeout=120)


@pytest.mark.skipif(shutil.which("chromium") is None, reason="needs chromium")
def test_the_report_makes_no_request_and_shows_model_text_as_text(site, tmp_path):
    address, requested = site
    markup = f"<img/src={address}/image><script>document.title=6*7</script>"
    (tmp_path / "control.html").write_text(markup)
    assert "<title>42</title>" in rendered(f"{address}/control.html", tmp_path / "profile")
    assert "/image" in requested

    rows = [f"{prompt} {markup}" for prompt in TASK.prompts[:60]], TASK.answers[:60], [markup, "b"] * 30
    task = toyfast.Task(*rows, answer_pattern=TASK.answer_pattern, bare_response=TASK.bare_response)
    candidates = {markup: Policy(habits=(append(markup, 0.9),))}
    write_review(tmp_path / "out", review(task, candidates, Policy(), likes(markup), draws=2))
    requested.clear()
    page = rendered(f"{address}/out/report.html", tmp_path / "profile")
    assert requested == ["/out/report.html"]
    assert "<title>Promote no candidate</title>" in page
    assert f"<mark>{html.escape(markup)}</mark>" in page
    tags = " ".join(re.findall(r"<[^>]*>", page))
    assert re.findall(r"<img|<script|\b(?:src|href)=\S*", tags) == ['href="data:,">']
    assert "url(" not in page
