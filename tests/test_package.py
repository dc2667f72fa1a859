"""The package's layers, its dependencies, and what importing it costs and needs."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import hdpzoo

ROOT = Path(hdpzoo.__file__).parent
LAYERS = [
    "progress",
    "kernels",
    "data",
    "stats",
    "distributions",
    "families",
    "engine",
    "graph",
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
            assert is_factory or source[0] in ("distributions", "families", "graph"), source


def test_importing_loads_nothing_heavy_and_every_name_exists():
    script = """
import sys, hdpzoo
assert not {"numba", "pymc", "matplotlib", "sklearn"} & set(sys.modules)
assert all(getattr(hdpzoo, name).__doc__ for name in hdpzoo.__all__)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_all_that_is_imported_is_declared_with_bounds():
    def normal(name):
        return re.sub(r"[-_.]+", "-", name).lower()

    project = tomllib.loads((ROOT.parent / "pyproject.toml").read_text())["project"]
    declared = {normal(re.match(r"[\w.-]+", line)[0]): line for line in project["dependencies"]}
    sources = packages_distributions()
    for module in {target[0] for _, target in imports()} - sys.stdlib_module_names - {"hdpzoo"}:
        assert declared.keys() & map(normal, sources[module]), module
    assert all(">=" in line for line in declared.values())
    # Their internals are used.
    assert all("<" in declared[name] for name in ("formulaic", "numba", "pymc", "pytensor"))


def test_with_nowhere_to_write_the_kernels_run_uncached(tmp_path):
    # A file where each folder would go stops even a user who may write anywhere.
    shutil.copytree(ROOT, tmp_path / "hdpzoo", ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in ("hdpzoo/kernels/__pycache__", "home"):
        (tmp_path / blocked).touch()
    script = """
from hdpzoo.kernels.draws import log_add
assert log_add(0.0, 0.0) > 0.69 and log_add.dispatcher.stats.cache_path is None
"""
    home = str(tmp_path / "home")
    changed = {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": "", "PYTHONPATH": ""}
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | changed, check=True
    )


def test_with_compiling_turned_off_the_error_says_so():
    command = [sys.executable, "-c", "import hdpzoo.kernels.draws"]
    ran = subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True)
    assert b"RuntimeError: hdpzoo cannot run with NUMBA_DISABLE_JIT" in ran.stderr
