"""Bring the spec of a saved result up to the present format. No draw is ever changed."""

import re
from typing import Any

ADDED_IN_2 = {"normal": ["bounds"], "mvnormal": ["bounds"], "poisson": ["mean_median"]}


def from_format_1(spec: dict[str, Any]) -> None:
    """Format 1 had priors on a design's raw terms, and its own rules for the names of columns."""
    if "product" in spec:
        columns, named = spec["product"]["schema"]
        names = [column[0] for column in columns]
        is_numbered = names in (["x"], [str(j) for j in range(len(names))])
        spec["product"]["schema"] = [columns, named or not is_numbered]
        for block in spec["product"]["blocks"]:
            block["settings"] |= dict.fromkeys(ADDED_IN_2.get(block["family"], ()))
    if spec["kind"] == "regression":
        response = spec["product"]["blocks"][-1]
        added = ["basis", "line"] + ["is_flat", "bounds"] * (
            response["family"] == "normal_response"
        )
        response["settings"] |= dict.fromkeys(added)
    if formula := spec.get("formula"):
        names = [column[0] for side in ("inputs", "outcome") for column in formula[side][0]]
        state: dict[str, Any] = {}
        for call, learned in formula["state"].items():
            for name in (name for name in names if not name.isidentifier()):
                # A name that came twice got a random suffix. The training rows' entry is the first.
                respelled = re.sub(r"\W", "_", name)
                pattern = rf"(?<![\w`])_?{respelled}(_[a-z]{{10}})?(?![\w`(=])"
                call = re.sub(pattern, f"`{name}`".replace("\\", r"\\"), call)
            state.setdefault(call, learned)
        formula["state"] = state
