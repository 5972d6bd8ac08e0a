"""Prints toyfast beside its peers, as Markdown tables. Run it on a machine that is doing nothing else."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.compare import Comparison, compare
from bench.limits import measure_limits
from bench.peers import ENGINES
from bench.tables import print_table
from bench.workloads import HEADLINE, SHAPES, WORKLOADS

GROUPS = {"headline": list(HEADLINE), "shapes": list(SHAPES)}
PEERS = [engine for engine in ENGINES if engine != "toyfast"]


def summary_row(comparison: Comparison) -> dict[str, str]:
    workload, ours, peer = WORKLOADS[comparison.workload], comparison.ours, comparison.fastest_peer
    floor = comparison.floor_seconds
    return {
        "Workload": comparison.workload,
        "Work": workload.description,
        "toyfast, s": f"{ours.seconds:.3g}",
        "Fastest peer, s": f"{peer.seconds:.3g} {peer.engine}" if peer else "",
        "Speed-up": f"{peer.seconds / ours.seconds:.2f}x" if peer else "",
        "Target": f"{workload.target:g}x",
        "Share of limit": f"{floor / ours.seconds:.0%}",
        "Speed-up at the limit": f"{peer.seconds / floor:.1f}x" if peer else "",
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", help=f"default: headline. Any of: {' '.join([*GROUPS, *WORKLOADS])}"
    )
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    parser.add_argument("--chart", type=Path, help="also draw the speed-ups into this SVG or PNG file")
    arguments = parser.parse_args()
    names = [name for given in arguments.workloads or ["headline"] for name in GROUPS.get(given, [given])]
    if unknown := set(names) - set(WORKLOADS):
        parser.error(f"unknown workloads: {' '.join(sorted(unknown))}")

    limits = measure_limits(2, False)
    gigaflops, gigabytes = 2e-9 * limits.multiply_adds, 1e-9 * limits.bytes_read
    print(f"Two threads: {gigaflops:.0f} GFLOP/s, {gigabytes:.0f} GB/s from memory\n")
    comparisons: list[Comparison] = []

    def detail_rows() -> Iterator[list[str]]:
        for name in names:
            comparisons.append(compare(name, arguments.peers))
            for result in [comparisons[-1].ours, *comparisons[-1].peers]:
                is_ours = result.engine == "toyfast"
                check = "" if is_ours and "sampling" not in result.check else result.check
                setting = "" if is_ours else result.setting
                yield [name, result.engine, f"{result.seconds:.3g}", setting, check]

    print_table(["Workload", "Engine", "Seconds", "Best setting", "Output"], detail_rows())
    summary = [summary_row(comparison) for comparison in comparisons]
    print_table(list(summary[0]), (list(row.values()) for row in summary))
    if arguments.chart:
        from bench.chart import draw_speedups

        draw_speedups(comparisons, arguments.chart)

    wrong = [
        f"{result.engine} on {comparison.workload}"
        for comparison in comparisons
        for result in [comparison.ours, *comparison.peers]
        if ENGINES[result.engine].exact and not result.agrees
    ]
    if wrong:
        print(f"Outputs differ: {', '.join(wrong)}", file=sys.stderr)
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
