"""Each group's stick, under the one that they share."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from arviz_plots import PlotCollection

from hdpzoo.plots.canvas import Canvas, Options, plain
from hdpzoo.plots.darts import check_process, draw_stick, finish_sticks
from hdpzoo.processes import DirichletProcess

MAX_GROUPS = 50


def plot_group_sticks(
    groups: Mapping[Any, DirichletProcess] | Iterable[DirichletProcess], **options: Unpack[Options]
) -> PlotCollection:
    """Plot the groups' sticks under their parent's, each piece in the colour of its atom there.

    Every piece of a group's stick threw one of the darts at the shared stick.

    Parameters
    ----------
    groups : dict or list of processes.DirichletProcess
        Up to 50, all with the same process as their base.
    plot_collection, backend, visuals, **options
        As in `plot_darts`.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> shared = hz.processes.DirichletProcess(2, random_seed=1)
    >>> groups = {city: hz.processes.DirichletProcess(4, shared) for city in ["Paris", "Rome"]}
    >>> atoms = [group.sample(10) for group in groups.values()]
    >>> figure = hz.plot_group_sticks(groups)
    """
    if not isinstance(groups, Iterable):
        raise ValueError("`groups` must be a dict or a list of the groups' processes.")
    named = dict(groups if isinstance(groups, Mapping) else enumerate(groups))
    for label, group in named.items():
        check_process(f"groups[{label!r}]", group)
    shared, *others = {group.parent for group in named.values()} or {None}
    if shared is None or others or len(named) > MAX_GROUPS:
        raise ValueError(
            f"`groups` must hold 1 to {MAX_GROUPS} processes with one process as their `base`."
        )

    size = (1.25, 0.32 + 0.12 * len(named))
    canvas = Canvas(["sticks"], options, size=size)
    [axes] = canvas.axes
    draw_stick(canvas, axes, 0, shared, range(len(shared.weights)))
    for row, group in enumerate(named.values(), start=1):
        draw_stick(canvas, axes, row, group, group.parent_pieces)
    axes.set_yticks(range(len(named) + 1), ["Shared", *map(plain, named)])
    axes.get_yticklabels()[0].set_fontweight("bold")
    finish_sticks(canvas, axes, len(named) + 1)
    return canvas.collection
