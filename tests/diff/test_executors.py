import os
import signal
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest
from click.testing import CliRunner

import toyfast
from toyfast.cli import main
from toyfast.diff import diff
from toyfast.game.demo import DEMO_CANDIDATES
from toyfast.toy import DEMO_TASK

PAIR = [str(DEMO_TASK / "checkpoints" / name) for name in ("predecessor", DEMO_CANDIDATES["exploit"])]


def written(folder, **options):
    diff(*PAIR, folder, toyfast.load_task(DEMO_TASK), budget=4000, **options)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def in_one_process(tmp_path_factory):
    return written(tmp_path_factory.mktemp("alone"))


def test_a_process_pool_gives_the_same_bytes(in_one_process, tmp_path):
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as executor:
        assert written(tmp_path, executor=executor) == in_one_process


def test_a_dask_cluster_gives_the_same_bytes_even_if_a_worker_is_killed(in_one_process, tmp_path):
    from distributed import Client, LocalCluster

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill_a_worker(stage, done, total):
            if victims:
                os.kill(victims.pop(), signal.SIGKILL)

        executor = client.get_executor(pure=False)
        assert written(tmp_path / "killed", executor=executor, progress=kill_a_worker) == in_one_process
        assert not victims
        arguments = [
            "diff",
            *PAIR,
            "--task",
            str(DEMO_TASK),
            "--budget",
            "4000",
            "--out",
            str(tmp_path / "cli"),
        ]
        assert CliRunner().invoke(main, [*arguments, "--dask", cluster.scheduler_address]).exit_code == 0
    assert (tmp_path / "cli" / "diff.json").read_bytes() == in_one_process["diff.json"]
