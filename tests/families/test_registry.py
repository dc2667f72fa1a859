"""Families are found by name, and a user's never takes the place of another."""

import json
from dataclasses import dataclass

import pytest

import hdpzoo as hz
from hdpzoo.families.base import FAMILIES
from hdpzoo.families.registry import choose_family, family_from_json, family_to_json


@pytest.fixture
def namesake():
    @dataclass(frozen=True, eq=False)
    class Poisson(hz.Poisson):
        pass

    yield Poisson
    FAMILIES.pop(("poisson", __name__), None)


def stored(family):
    return json.loads(json.dumps(family_to_json(family)))


def test_a_users_family_and_ours_of_the_same_name_both_work(namesake):
    assert type(choose_family("poisson")) is hz.Poisson
    for cls in (hz.Poisson, namesake):
        assert type(family_from_json(stored(cls(2.0)))) is cls
    assert type(family_from_json(stored(namesake()) | {"module": "__main__"})) is namesake
    model = hz.dp_mixture({"a": [1, 2], "b": [3, 4]}, family={"a": "poisson", "b": namesake()})
    assert {"poisson1_rate", "poisson2_rate"} < set(model.named_vars)


def test_ours_does_not_stand_in_for_one_that_was_not_imported(namesake):
    saved = stored(namesake())
    del FAMILIES["poisson", __name__]
    with pytest.raises(ValueError, match="Import the module"):
        family_from_json(saved)


@pytest.mark.parametrize("name", ["normal_response", "centers", "dummies"])
def test_internal_families_are_not_offered(name):
    assert hz.dp_glm and name in [known for known, _ in FAMILIES]
    with pytest.raises(ValueError, match="must be a family") as refusal:
        choose_family(name)
    assert str(refusal.value).count(name) == 1
