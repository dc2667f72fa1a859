"""Find a family by its name, for a user or for a saved result."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

# Importing a family is what makes it known.
from hdpzoo.families import (  # noqa: F401
    bernoulli,
    beta,
    categorical,
    dummies,
    heaps,
    lognormal,
    multinomial,
    mvnormal,
    negativebinomial,
    normal,
    ordinal,
    poisson,
    studentt,
    vonmises,
)
from hdpzoo.families.base import FAMILIES, Family


def choose_family(choice: Any) -> Family:
    """A family as it is, or by name. A name that the package uses always means the package's."""
    if isinstance(choice, Family):
        return choice
    public = {name: cls for (name, _), cls in FAMILIES.items() if cls.is_public}
    public |= {cls.name: cls for cls in FAMILIES.values() if cls.is_public and not cls.module}
    if isinstance(choice, str) and choice.lower() in public:
        return public[choice.lower()]()
    raise ValueError(
        f"`family` must be a family such as hz.Normal(), one of {sorted(public)}, or a dict of "
        f"these by column; got {choice!r}."
    )


def family_to_json(family: Family) -> dict[str, Any]:
    """What `family_from_json` needs, as data alone."""
    settings = {name: getattr(family, name) for name in _settings(type(family))}
    return {"family": family.name, "settings": settings} | (
        {"module": family.module} if family.module else {}
    )


def family_from_json(stored: Mapping[str, Any]) -> Family:
    """Rebuild a family, from among those already defined."""
    name, module, settings = stored["family"], stored.get("module", ""), stored["settings"]
    fitting = [
        cls for cls in FAMILIES.values() if cls.name == name and {*settings} <= {*_settings(cls)}
    ]
    # A user's family may have moved, as from a script to a module that is imported.
    found = [cls for cls in fitting if cls.module == module] or [c for c in fitting if c.module]
    if len(found) != 1:
        raise ValueError(
            f"This result uses the family {name!r}{f' of {module!r}' * bool(module)}. Import the "
            "module that defines it first."
        )
    return found[0](**{k: np.array(v) if isinstance(v, list) else v for k, v in settings.items()})


def _settings(cls: Any) -> list[str]:
    return [setting.name for setting in fields(cls) if setting.init]
