"""Keep numba's disk cache from serving stale code.

numba notices a change in a function's own file, but not in the files whose functions and constants
it has compiled in. After an upgrade, such code would read arrays with the wrong layout.
"""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]


def _parse_imports(text: bytes) -> ast.Module:
    """A file as far as its last import, since parsing all of each would slow every start."""
    try:
        return ast.parse(text[: (text + b"\n\n").find(b"\n\n", max(text.rfind(b"import"), 0))])
    except SyntaxError:
        return ast.parse(text)


def _imported(tree: ast.Module, package: str) -> Iterator[str]:
    """The dotted name of all that a module of `package` imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


@cache
def _modules() -> dict[str, Path]:
    """Each file of this package, by its dotted name."""
    return {_name(path).removesuffix(".__init__"): path for path in PACKAGE.rglob("*.py")}


def _name(path: Path) -> str:
    return ".".join(path.parts[len(PACKAGE.parts) - 1 :]).removesuffix(".py")


@cache
def _read(path: Path) -> tuple[str, list[Path]]:
    """A file's digest, and the files of this package that it imports."""
    text, modules = path.read_bytes(), _modules()
    names = _imported(_parse_imports(text), _name(path).rpartition(".")[0])
    return hashlib.sha256(text).hexdigest(), [modules[name] for name in names if name in modules]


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
            stamp = fingerprint(Path(source))
            compiled.enable_caching()
        except (SyntaxError, ImportError, RuntimeError):  # no module, or no folder to write to
            return
        compiled._cache._cache_file._source_stamp = stamp
