"""How much memory is free, and the refusal of work that needs more."""

from pathlib import Path

import psutil

# The machine's own figures do not show a container's limit.
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_SMALL = 2**27  # less than importing PyMC takes


def free_memory() -> int:
    """The bytes that this process and its children can still take."""
    process = psutil.Process()
    used, room = process.memory_info(), [psutil.virtual_memory().available]
    if psutil.LINUX:
        address_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_limit != psutil.RLIM_INFINITY:
            room.append(address_limit - used.vms)
        if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
            room.append(int(limit) - used.rss)
    return max(min(room), 0)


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
