"""What a model runs on: how many threads, and which instruction set."""

import math
import os
from pathlib import Path

from toyfast import _core
from toyfast.errors import InputError

MAX_THREADS = 1024


def choose_isa() -> str:
    """TOYFAST_ISA if it is set, else the widest instruction set that this CPU has."""
    available = _core.available_isas()
    wanted = os.environ.get("TOYFAST_ISA", "").strip().lower() or available[0]
    if wanted not in available:
        raise InputError(f"TOYFAST_ISA is {wanted!r}, but this CPU and build offer {', '.join(available)}")
    return wanted


def choose_threads(threads: int | None) -> int:
    """`threads`, else TOYFAST_THREADS, else OMP_NUM_THREADS, else the CPUs that this process may use."""
    # OMP_NUM_THREADS may list a count for each level of nesting.
    settings = {
        "threads": "" if threads is None else str(threads),
        "TOYFAST_THREADS": os.environ.get("TOYFAST_THREADS", "").strip(),
        "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip(),
    }
    for name, value in settings.items():
        if not value:
            continue
        if not value.isdecimal() or not 1 <= int(value) <= MAX_THREADS:
            raise InputError(f"{name}: expected a whole number from 1 to {MAX_THREADS}, got {value}")
        return int(value)
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cpus, *cpu_quotas(Path("/"))])


def cpu_quotas(root: Path) -> list[int]:
    """The CPU limits, rounded up, of this process's control groups and their ancestors."""
    quotas = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        member = Path(group.lstrip("/"))
        for ancestor in (member, *member.parents):
            folder = root / "sys/fs/cgroup" / controllers / ancestor
            version_1 = _read(folder / "cpu.cfs_quota_us") + " " + _read(folder / "cpu.cfs_period_us")
            limit = (_read(folder / "cpu.max") or version_1).split()
            if len(limit) == 2 and limit[0].isdecimal():
                quotas.append(math.ceil(int(limit[0]) / int(limit[1])))
    return quotas


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
