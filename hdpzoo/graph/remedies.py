"""Compare a model's families with a saved result's, and say what to pass to get the saved ones."""

import math
import sys
from itertools import repeat, zip_longest
from typing import Any

from hdpzoo.data.table import Schema

type Json = dict[str, Any]


def keys_of(ours: dict[str, Any], theirs: dict[str, Any], is_strict: bool) -> set[str]:
    keys = ours.keys() | theirs.keys() if is_strict else ours.keys() & theirs.keys()
    return keys - {"module"}  # a user's family may have moved


def agree(ours: Any, theirs: Any, is_strict: bool) -> bool:
    """Whether two pieces of JSON are equal but for rounding, and if not strict, for absent keys."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return all(
            key in ours and key in theirs and agree(ours[key], theirs[key], is_strict)
            for key in keys_of(ours, theirs, is_strict)
        )
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(agree, ours, theirs, repeat(is_strict)))
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, abs_tol=1e-12) or math.isnan(ours) & math.isnan(theirs)
    return bool(ours == theirs)


def new_default(own: Json, saved: Json) -> str | None:
    """What to pass if a product has bounds or ranks that the saved one lacks."""

    def has_bounds(product: Json) -> bool:
        return any(block["settings"].get("bounds") for block in product["blocks"])

    def columns(product: Json, family: str) -> list[str]:
        names, blocks = Schema.from_json(product["schema"]).names, product["blocks"]
        return [
            names[j] for block in blocks if block["family"] == family for j in block["positions"]
        ]

    if has_bounds(own) and not has_bounds(saved):
        return "Pass bounds=False, and keep any other settings."
    if {*columns(own, "ordinal")} & {*columns(saved, "categorical")}:
        return _pass_families(own, saved, False)
    return None


def family_to_pass(ours: Json, theirs: Json, is_strict: bool) -> str | None:
    """The option that gives the saved spec's product."""
    own, saved = ours["product"], theirs["product"]
    if not agree(own["schema"], saved["schema"], is_strict):
        return None
    if theirs["kind"] == "regression":
        if not theirs["is_local"]:
            return "Its draws are independent, so sample again."
        was, now = (product["blocks"][-1]["settings"] for product in (saved, own))
        is_raw = [side["basis"] is None and side["line"] is None for side in (was, now)]
        if is_raw[0] != is_raw[1] and was["strength"] == now["strength"]:
            return f"Pass orthogonal={is_raw[1]}."
        if not agree(saved["blocks"][-1], own["blocks"][-1], is_strict):
            return (
                "Pass the same `response`, `bounds` and `precisions`, or if you did, fit it again."
            )
    return _pass_families(own, saved, is_strict)


def _pass_families(own: Json, saved: Json, is_strict: bool) -> str:
    """The saved families, in their order, up to the last that differs."""
    names = Schema.from_json(saved["schema"]).names
    public = {name.lower(): f"hz.{name}" for name in sys.modules["hdpzoo"].__all__}
    entries, n_needed = [], 0
    # A regression's numeric covariates have defaults of their own, which `hz.Normal()` would lose.
    in_full = "normal" if saved["blocks"][-1]["family"].endswith("_response") else None
    for block, in_its_place in zip_longest(saved["blocks"], own["blocks"][: len(saved["blocks"])]):
        family, settings = block["family"], block["settings"]
        if family not in public and not block.get("module"):
            break  # heaps and responses come last, and follow from the rest
        for other in own["blocks"]:
            if (other["family"], other["positions"]) == (family, block["positions"]):
                settings = {
                    name: settings.get(name)
                    for name in sorted(keys_of(settings, other["settings"], is_strict))
                    if not agree(settings.get(name), other["settings"].get(name), is_strict)
                    or family == in_full
                }
        listed = ", ".join(f"{name}={value!r}" for name, value in settings.items())
        columns = tuple(names[j] for j in block["positions"])
        entries.append(f"{columns}: {public.get(family, family)}({listed})")
        n_needed = n_needed if agree(in_its_place, block, is_strict) else len(entries)
    return f"Pass family={{{', '.join(entries[:n_needed]):.4000}}}, and keep any other settings."
