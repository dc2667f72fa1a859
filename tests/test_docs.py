"""The code in the README, the guides and the docstrings runs."""

import doctest
import importlib
import re
from pathlib import Path

import pymc as pm
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "hdpzoo").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]

pytestmark = pytest.mark.filterwarnings("ignore::hdpzoo.ConvergenceWarning")


@pytest.fixture(autouse=True)
def short_seeded_runs(monkeypatch, tmp_path):
    short = {
        "draws": 100,
        "tune": 60,
        "cores": 1,
        "random_seed": 0,
        "compute_convergence_checks": False,
    }

    def sample(*draws, real=pm.sample, **options):
        return real(**{**short, **dict(zip(["draws"], draws, strict=False)), **options})

    monkeypatch.setattr(pm, "sample", sample)
    monkeypatch.chdir(tmp_path)


def blocks(page):
    return re.findall(
        r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_page(page, request):
    if page.name == "README.md":
        request.getfixturevalue("compiled")
    namespace = {"__name__": __name__}
    for block in blocks(page):
        exec(compile(block, f"<{page.name}>", "exec"), namespace)


@pytest.mark.parametrize("module", MODULES)
def test_docstrings(module):
    flags = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    outcome = doctest.testmod(importlib.import_module(module), optionflags=flags)
    assert outcome.attempted
    assert not outcome.failed
