"""Draw a whole path on several threads.

Given the parameters and the state at one step, the steps before it and after it are independent. So
fixing a step at each cut makes this as exact as drawing the path in one piece, whether or not a
sequence ends there. The cuts move in every sweep, so no step is fixed for long.
"""

from functools import cached_property
from itertools import pairwise, repeat

import numpy as np
from numpy.random import Generator

from hdpzoo.families.components import Components
from hdpzoo.kernels import components
from hdpzoo.kernels.team import Team
from hdpzoo.models.hmm.path import Path, close_holes
from hdpzoo.models.hmm.whole_paths import draw_parameters, draw_steps

PLAY = 0.005  # how far a cut moves, as a part of one part's length


class PathInParts:
    """The threads' own counts and records of one chain."""

    def __init__(self, path: Path, loaded: Components, team: Team) -> None:
        self._path, self._components, self._team = path, loaded, team

    @cached_property
    def _paths(self) -> list[Path]:
        path = self._path
        return [
            path._replace(counts=np.zeros_like(path.counts), starts=np.zeros_like(path.starts))
            for _ in range(self._team.size)
        ]

    def update_path(self, n_parts: int, width: int, block: int, rng: Generator) -> int:
        """The same as `whole_paths.update_path`, with at least two steps to a part."""
        path, blocks, n_steps = self._path, self._components.blocks, len(self._path.labels)
        transitions = draw_parameters(path, blocks, width, rng)
        shift = int(rng.random() * max(PLAY * n_steps / n_parts, 2))
        cuts = [0, *(n_steps * i // n_parts + shift for i in range(1, n_parts)), n_steps]
        ranges, paths = list(pairwise(cuts)), self._paths[:n_parts]
        parts = [self._components.share(slice(*steps)) for steps in ranges]
        own_blocks = np.stack([part.blocks for part in parts])
        common = repeat(transitions, n_parts), repeat(block, n_parts)
        rngs = self._team.rngs[:n_parts]
        changes = self._team.map(draw_steps, paths, own_blocks, ranges, *common, rngs)

        n_slots = path.header[0]["n_states"] + 1
        components.pool(blocks, n_slots, own_blocks)
        path.starts[:n_slots] = sum(own.starts[:n_slots] for own in paths)
        path.counts[:n_slots, :n_slots] = sum(own.counts[:n_slots, :n_slots] for own in paths)
        close_holes(path, blocks)
        return sum(changes)
