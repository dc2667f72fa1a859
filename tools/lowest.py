"""Print a constraint for pip that holds each dependency at its lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    name, lowest = re.match(r"([\w.-]+).*>=([\w.]+)", requirement).groups()
    print(f"{name}=={lowest}")
