"""The headline chart."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.compare import Comparison
from bench.workloads import WORKLOADS


def draw_speedups(comparisons: list[Comparison], path: Path) -> None:
    compared = [comparison for comparison in comparisons if comparison.fastest_peer]
    speedups = [comparison.fastest_peer.seconds / comparison.ours.seconds for comparison in compared]
    names = [WORKLOADS[comparison.workload].description for comparison in compared]
    notes = [
        f"{speedup:.1f}x {comparison.fastest_peer.engine}"
        for speedup, comparison in zip(speedups, compared, strict=True)
    ]
    figure = Figure(figsize=(9, 1 + 0.36 * len(compared)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(names, speedups, color="#2f6fb3", height=0.62), notes, padding=4)
    axes.axvline(1, color="#222222", linewidth=1, linestyle=":")
    axes.invert_yaxis()
    axes.set_xlim(0, 1.4 * max(speedups))
    axes.set_xlabel("Speed-up over the fastest float32 peer, on two cores")
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, dpi=130)
