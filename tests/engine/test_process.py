"""Forks, signals, limits and long lives. Each runs in a process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.engine.models import load, plain_config, random_parts
from toyfast import ToyfastError
from toyfast.engine.machine import choose_threads, cpu_quotas

PRELUDE = """
import os, resource, signal, sys, threading, time
import toyfast
from tests.engine.models import *
parts = random_parts(plain_config(context=512))
lm = load(parts, threads=2)
rows = random_rows(lm.config, 200, longest=20)
def resident_megabytes():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() / 2**20
"""


def run(code):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    process = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=120
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


@pytest.mark.parametrize("in_child", ["assert lm.generate(rows, 5).tokens == before", "pass"])
def test_a_forked_child_can_call_and_exit(in_child):
    output = run(f"""
        before = lm.generate(rows, 5).tokens
        if os.fork() == 0:
            {in_child}
            sys.exit(0)
        print(os.wait()[1], lm.generate(rows, 5).tokens == before)
    """)
    assert output == ["0", "True"]


def test_exit_does_not_wait_for_a_daemon_threads_calls():
    output = run("""
        def forever():
            while True:
                lm.generate(rows, 5)
        threading.Thread(target=forever, daemon=True).start()
        time.sleep(0.2)
        print("leaving")
    """)
    assert output == ["leaving"]


@pytest.mark.measures_process
@pytest.mark.parametrize(
    "call",
    [
        "lm.generate(rows, 490, 1.0, n=5000, stop=())",
        "load(large_parts(context=30000, position_rows=0)).logits([[1] * 30000])",
        "load(large_parts(context=30000, pooling='first', causal=False)).score([[1] * 30000] * 9, [[]] * 9)",
    ],
)
def test_ctrl_c_stops_a_long_call_and_the_next_one_works(call):
    # The signal comes after a second's work, and what follows is counted in work too, not by the clock.
    output = run(f"""
        before = lm.generate(rows, 5).tokens
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_PROF, 1.0)
        started = time.process_time()
        try:
            {call}
        except KeyboardInterrupt:
            print(time.process_time() - started < 2, lm.generate(rows, 5).tokens == before)
    """)
    assert output == ["True", "True"]


@pytest.mark.measures_process
@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux")
def test_memory_levels_off_over_many_calls_and_loads():
    early, late = run("""
        for call in range(4000):
            batch = rows[call % 170 : call % 170 + call % 29]
            lm.logprobs(batch, lm.generate(batch, call % 7, 1.0, logprobs=True).tokens)
            if call % 10 == 0:
                lm = load(parts, threads=2)
            if call in (999, 3999):
                print(resident_megabytes())
    """)
    assert float(late) - float(early) < 10


@pytest.mark.measures_process
def test_absurd_requests_are_refused_under_a_memory_cap():
    output = run("""
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        for call in (
            lambda: lm.generate(rows, n=10**7),
            lambda: lm.generate([[1] * 10**7]),
            lambda: lm.generate([range(10**12)]),
            lambda: plain_config(width=10**9),
            lambda: plain_config(layers=10**9),
            lambda: load(ModelParts(plain_config(vocab_size=2**20, width=2**14), parts.weights)),
        ):
            try:
                call()
            except toyfast.ToyfastError:
                print("refused")
    """)
    assert output == ["refused"] * 6


def test_an_instruction_set_that_the_cpu_lacks_is_refused(monkeypatch):
    monkeypatch.setenv("TOYFAST_ISA", "neon" if os.uname().machine == "x86_64" else "avx512")
    with pytest.raises(ToyfastError, match=r"TOYFAST_ISA .* generic"):
        load(random_parts(plain_config()))


def test_thread_settings_come_in_order(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5,2")
    monkeypatch.setenv("TOYFAST_THREADS", "4")
    assert (choose_threads(3), choose_threads(None)) == (3, 4)
    monkeypatch.delenv("TOYFAST_THREADS")
    assert choose_threads(None) == 5
    with pytest.raises(ToyfastError, match="threads: expected"):
        choose_threads(0)


@pytest.mark.parametrize(
    "files",
    [
        {"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "200000 100000"},
        {
            "proc/self/cgroup": "0::/pod/job",
            "sys/fs/cgroup/pod/cpu.max": "150000 100000",
            "sys/fs/cgroup/pod/job/cpu.max": "max 100000",
        },
        {
            "proc/self/cgroup": "4:memory:/job\n3:cpu,cpuacct:/job",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "200000\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
        },
    ],
)
def test_a_two_cpu_quota_on_a_large_host_gives_two_threads(tmp_path, monkeypatch, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("TOYFAST_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(96)), raising=False)
    monkeypatch.setattr("toyfast.engine.machine.cpu_quotas", lambda root: cpu_quotas(tmp_path))
    assert choose_threads(None) == 2
