"""A cluster that cannot do the work gives a refusal that says why."""

import os
import socket

import pytest
from distributed import LocalCluster

from toyfast import ToyfastError
from toyfast.cli import options
from toyfast.cli.options import executor_at


def cluster_of(workers):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"allowed_failures": 0, "dashboard": False},
    )


def test_an_address_without_a_scheduler_is_refused(monkeypatch):
    monkeypatch.setattr(options, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(ToyfastError, match="no Dask scheduler answers"), executor_at(address):
            pass


def test_a_blank_address_is_refused():
    with pytest.raises(ToyfastError, match="got none"), executor_at(""):
        pass


def test_a_job_that_ends_its_workers_is_refused():
    with (
        cluster_of(1) as cluster,
        pytest.raises(ToyfastError, match="ended every worker"),
        executor_at(cluster.scheduler_address) as executor,
    ):
        executor.submit(os._exit, 1).result()


def test_a_cluster_without_workers_is_waited_for_until_it_closes(capsys):
    with (
        cluster_of(0) as cluster,
        pytest.raises(ToyfastError, match="went away"),
        executor_at(cluster.scheduler_address) as executor,
    ):
        waiting = executor.submit(int)
        cluster.close()
        waiting.result(60)
    assert "no workers yet" in capsys.readouterr().err
