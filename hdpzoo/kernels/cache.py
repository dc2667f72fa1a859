"""Keep numba's disk cache from serving stale code.

numba notices a change in a function's own file, but not in the files whose functions and constants
it has compiled in. After an upgrade, such code would read arrays with the wrong layout.
"""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Any

PACKAGE_PARENT = Path(__file__).parents[2]
IMPORT = re.compile(r"^from (hdpzoo[\w.]*) import (\w*)", re.MULTILINE)


@cache
def _read(path: Path) -> tuple[str, list[Path]]:
    """A file's digest, and the files of this package that it imports."""
    text = path.read_text(encoding="utf-8")
    modules = [name for pair in IMPORT.findall(text) for name in (pair[0], ".".join(pair))]
    files = [PACKAGE_PARENT / f"{module.replace('.', '/')}.py" for module in modules]
    return hashlib.sha256(text.encode()).hexdigest(), [file for file in files if file.is_file()]


def fingerprint(path: Path) -> tuple[str, ...]:
    """The digests of a file, and of all that it imports from this package, directly or not."""
    found = [path]
    for file in found:
        found += [other for other in dict.fromkeys(_read(file)[1]) if other not in found]
    return tuple(_read(file)[0] for file in found)


def cache_on_disk(compiled: Any, source: str) -> None:
    """Turn on the cache of a numba function from the file `source`, if it can have one."""
    if Path(source).is_file():
        try:
            compiled.enable_caching()
        except RuntimeError:  # numba found no folder that it may write to
            return
        compiled._cache._cache_file._source_stamp = fingerprint(Path(source))
