"""The package's layers, and what importing it costs."""

import ast
import subprocess
import sys
from pathlib import Path

import hdpzoo

ROOT = Path(hdpzoo.__file__).parent
LAYERS = [
    "kernels",
    "data",
    "stats",
    "graph",
    "families",
    "processes",
    "models",
    "results",
    "plots",
]


def imports():
    for path in ROOT.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for module in (
                    [node.module]
                    if isinstance(node, ast.ImportFrom)
                    else [a.name for a in node.names]
                ):
                    yield path.relative_to(ROOT).with_suffix("").parts, module.split(".")


def test_imports_run_one_way():
    for source, target in imports():
        if target[0] == "hdpzoo":
            assert LAYERS.index(target[1]) <= LAYERS.index(source[0]), (source, target)
        if target[:2] == ["hdpzoo", "models"] and source[0] == "models":
            assert source[1] == target[2] or (source[1], target[2]) == ("regression", "mixture")


def test_only_the_graph_side_imports_pymc():
    for source, target in imports():
        if target[0] in ("pymc", "pytensor"):
            is_factory = source[0] == "models" and source[-1] in ("model", "graph")
            assert is_factory or source[0] in ("graph", "families"), source


def test_importing_loads_nothing_heavy_and_every_name_exists():
    script = """
import sys, hdpzoo
assert not {"numba", "pymc", "matplotlib", "sklearn"} & set(sys.modules)
assert all(getattr(hdpzoo, name).__doc__ for name in hdpzoo.__all__)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
