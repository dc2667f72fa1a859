"""The description of a model that travels with its draws, as JSON in `constant_data`."""

import json
from typing import Any

import numpy as np

from hdpzoo.data.migrations import from_format_1

FORMAT_VERSION = 2
SPEC_NAME = "hdpzoo_spec"


def qualify(prefix: str, name: str) -> str:
    """The full name of a variable, dim or statistic of the model called `prefix`."""
    return f"{prefix}::{name}" if prefix else name


def encode_spec(spec: dict[str, Any]) -> np.ndarray:
    """The bytes of `spec`, stamped with the format version."""
    text = json.dumps({"format": FORMAT_VERSION} | spec, default=lambda array: array.tolist())
    return np.frombuffer(text.encode(), dtype=np.uint8).copy()


def decode_spec(stored: np.ndarray) -> dict[str, Any]:
    """The inverse of `encode_spec`, migrated. Its `format` stays the one that it was saved in."""
    spec: dict[str, Any] = json.loads(stored.astype(np.uint8).tobytes())
    if spec["format"] > FORMAT_VERSION:
        raise ValueError(
            f"This result has format version {spec['format']}, and this hdpzoo reads versions up "
            f"to {FORMAT_VERSION}. Upgrade hdpzoo to open it."
        )
    if spec["format"] == 1:
        from_format_1(spec)
    return spec
