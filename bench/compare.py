"""toyfast beside its peers on one workload, with outputs checked."""

import os
import pickle
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from bench import agreement
from bench.cell import Timing, settings_to_try
from bench.job import Setting
from bench.limits import floor_seconds, measure_limits
from bench.peers import ENGINES
from bench.workloads import WORKLOADS

REMATCHES = 2
FINALIST_MARGIN = 1.2  # a peer that took up to this many times the fastest's time may have been unlucky
# ONNX Runtime has no such switch, and keeps the widest instructions that the CPU has.
AVX2_ONLY = {
    "TOYFAST_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "CT2_FORCE_CPU_ISA": "AVX2",
}


@dataclass(frozen=True)
class Result:
    engine: str
    seconds: float
    setting: str
    agrees: bool
    check: str


@dataclass(frozen=True)
class Comparison:
    workload: str
    ours: Result
    peers: list[Result]
    floor_seconds: float

    @property
    def fastest_peer(self) -> Result | None:
        exact = [peer for peer in self.peers if ENGINES[peer.engine].exact]
        return min(exact, key=lambda peer: peer.seconds, default=None)


def run_cell(name: str, engine: str, settings: list[Setting]) -> Timing:
    environment = os.environ | (AVX2_ONLY if WORKLOADS[name].avx2 else {})
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "cell")
        file.write_bytes(pickle.dumps(settings))
        command = [sys.executable, "-m", "bench.cell", name, engine, file]
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        if process.returncode:
            raise SystemExit(f"{engine} failed on {name}:\n{process.stderr[-2000:]}")
        return Timing(*pickle.loads(file.read_bytes()))


def rematch(name: str, timings: dict[str, Timing]) -> dict[str, Timing]:
    """toyfast and its fastest peers take turns, as a shared machine's speed drifts. Each keeps its median."""
    peers = [engine for engine in timings if engine != "toyfast" and ENGINES[engine].exact]
    fastest = min((timings[engine].seconds for engine in peers), default=0.0)
    close = [engine for engine in peers if timings[engine].seconds <= FINALIST_MARGIN * fastest]
    finalists = ["toyfast", *close]
    seconds = {engine: [timings[engine].seconds] for engine in finalists}
    for engine in finalists * REMATCHES:
        seconds[engine].append(run_cell(name, engine, [timings[engine].setting]).seconds)
    return {
        engine: replace(timings[engine], seconds=statistics.median(seconds[engine])) for engine in finalists
    }


def compare(name: str, peers: list[str]) -> Comparison:
    workload = WORKLOADS[name]
    job = workload.job()
    engines = [engine for engine in ["toyfast", *peers] if ENGINES[engine].can_run(job)]
    timings = {engine: run_cell(name, engine, settings_to_try(workload, engine)) for engine in engines}
    timings |= rematch(name, timings)
    our_output = timings["toyfast"].output
    results = []
    for engine, timing in timings.items():
        check = agreement.check(job, timing.output, our_output)
        results.append(Result(engine, timing.seconds, str(timing.setting), bool(check.holds), check.detail))
    limits = measure_limits(workload.threads, workload.avx2)
    return Comparison(name, results[0], results[1:], floor_seconds(job, our_output, limits))
