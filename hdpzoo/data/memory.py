"""How much memory is free, and the refusal of work that needs more."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

# The machine's own figures do not show the limit of a container, or of a scheduler's job.
_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, for cgroup v2 and v1: the files of the limit and the use, and the prefix of totals.
_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
_SMALL = 2**27  # less than importing PyMC takes


def free_memory() -> int:
    """The bytes that this process and its children can still take."""
    process = psutil.Process()
    used, free = process.memory_info(), [psutil.virtual_memory().available]
    if psutil.LINUX:
        address_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_limit != psutil.RLIM_INFINITY:
            free.append(address_limit - used.vms)
        free += _free_in_groups(used.rss)
    return max(min(free), 0)


def _free_in_groups(own: int) -> Iterator[int]:
    """What is left under the limit of this process's control group, and of each above it."""
    lines = _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        for controller in _FILES.keys() & controllers.split(","):
            limit, use, total = _FILES[controller]
            group = PurePosixPath(path.lstrip("/"))
            for folder in (_GROUPS / controller / part for part in (group, *group.parents)):
                taken = own
                with suppress(OSError, ValueError, KeyError):
                    taken = int((folder / use).read_text())
                    # Cached files count as used, but give way.
                    kinds = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    for kind in ("inactive_file", "active_file"):
                        taken -= int(kinds[total + kind])
                with suppress(OSError, ValueError):  # no such group here, or a limit of "max"
                    yield int((folder / limit).read_text()) - taken


def check_memory(n_bytes: float, what: str, advice: str) -> None:
    """Refuse `what`, with `advice` on what to change, if it needs more memory than is free."""
    if n_bytes > _SMALL and n_bytes > (free := free_memory()):
        raise ValueError(
            f"{what} needs about {in_units(n_bytes)} of memory, and {in_units(free)} is free. "
            f"{advice}"
        )


def in_units(n_bytes: float) -> str:
    """A size, as a message gives it."""
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
