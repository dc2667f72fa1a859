"""The factory of the sticky HDP-HMM."""

from functools import partial
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from hdpzoo.data.arguments import whole_number
from hdpzoo.data.bounds import BoundsLike
from hdpzoo.data.memory import check_memory
from hdpzoo.data.sequences import first_steps, read_sequences
from hdpzoo.distributions.custom import custom
from hdpzoo.distributions.group_weights import dirichlet_rows
from hdpzoo.distributions.sticks import stick_breaking
from hdpzoo.families.choice import FamilyLike, announce, choose_product
from hdpzoo.families.product import Product
from hdpzoo.graph.builder import Builder, HyperparameterLike
from hdpzoo.graph.priors import group_concentration_prior, top_concentration_prior
from hdpzoo.graph.product import ProductGraph, observed_table
from hdpzoo.graph.sampler import UNIT
from hdpzoo.models.hmm.chain import Problem, chain_bytes
from hdpzoo.models.hmm.graph import Likelihood, draw_path
from hdpzoo.models.hmm.sampler import MAX_TRUNCATION, HmmSampler, run_pilot
from hdpzoo.models.hmm.timeline import store_time
from hdpzoo.progress import shows_progress
from hdpzoo.stats.truncation import check_chosen_truncation

MAX_STEPS = 2_000_000_000  # transitions are counted in 32 bits
MAX_NUMBERS_PER_DRAW = 200_000


def stickiness_prior() -> TensorVariable:
    return pm.Beta.dist(1.0, 1.0)


@shows_progress
def hdp_hmm(
    sequences: Any,
    *,
    family: FamilyLike = None,
    bounds: BoundsLike = None,
    concentration: HyperparameterLike = None,
    group_concentration: HyperparameterLike = None,
    stickiness: HyperparameterLike = None,
    truncation: int | None = None,
    name: str = "",
) -> pm.Model:
    """A sticky HDP-HMM: a hidden Markov model that learns its number of states.

    The states have weights β ~ GEM(γ), from which each sequence draws its first. State j's
    transitions are Dirichlet(α·β + κ·δ_j).

    Parameters
    ----------
    sequences : vector, matrix, text or data frame, or a list of them
        One row per step, in order. Missing cells are summed out. A pandas index, or a frame's one
        column of dates, labels the steps in the results.
    family, bounds : optional
        The emissions, as in `dp_mixture`.
    concentration : number, distribution or variable, optional
        γ, which governs the number of states. By default, learned under a Gamma(1, 1) prior.
    group_concentration : number, distribution or variable, optional
        α. The smaller it is, the fewer the states that follow any one. By default, learned under a
        Gamma prior with shape 1 and mean 10.
    stickiness : number, distribution or variable, optional
        κ / (α + κ), from 0, the plain infinite HMM, up to but not including 1. By default, learned
        under a uniform prior.
    truncation : int, optional
        How many states a draw stores. The sampler itself is not truncated. By default a short pilot
        run chooses it.
    name : str
        A prefix for the model's variables, dims and statistics.

    Returns
    -------
    pm.Model
        With `weights`, `transitions`, the families' parameters, and the observed variable `y`.

    Examples
    --------
    >>> import numpy as np, pymc as pm, hdpzoo as hz
    >>> series = np.random.default_rng(0).normal(np.repeat([0, 8, 0], 30))
    >>> with hz.hdp_hmm(series):
    ...     idata = pm.sample(200, quiet=True)
    >>> hz.partition(idata)[[0, 45, 89]]
    array([0, 1, 0])
    """
    chosen = None if truncation is None else whole_number("truncation", truncation, minimum=2)
    frame, sequence, time = read_sequences(sequences, "sequences")
    try:
        product, values, reasons = choose_product(frame, family, bounds, "sequences")
    except ValueError as error:
        if "dates or times" not in str(error):
            raise
        hint = "To label the steps with it, parse it with pandas.to_datetime."
        raise ValueError(f"{error} {hint}") from None
    _check_size(product, len(values), chosen or 2)
    announce(product, reasons)

    with Builder(name) as builder:
        top = builder.hyperparameter("concentration", concentration, top_concentration_prior)
        alpha = builder.hyperparameter(
            "group_concentration", group_concentration, group_concentration_prior
        )
        rho = builder.hyperparameter("stickiness", stickiness, stickiness_prior, domain=UNIT)
        pilot = run_pilot(Problem(product, values, first_steps(sequence), builder.hyperparameters))
        truncation = chosen or pilot.truncation
        _check_size(product, len(values), truncation)
        check_chosen_truncation(chosen, pilot.typical_clusters, pilot.truncation)

        data, dims = observed_table(builder, product, values, "step")
        numbers = builder.constant("sequence", sequence, dims[:1])
        about_time = None
        if time is not None:
            stamps, about_time = store_time(time)
            builder.constant("time", stamps, [builder.dim("time_step")])
        weights, log_weights = stick_breaking(builder.dim, top, 0.0, truncation)
        transitions = _transitions(builder, log_weights, alpha, rho, truncation)
        observed = _observe(
            ProductGraph(builder, product), data, dims, weights, transitions, numbers
        )

    spec = {
        "kind": "hmm",
        "product": product.to_json(),
        "reasons": reasons,
        "time": about_time,
        "truncation": truncation,
        "suggested_truncation": pilot.truncation if chosen else 0,
        "label_free": [
            "n_clusters",
            "effective_clusters",
            "partition_logp",
            *builder.hyperparameters,
            *product.summarised,
        ],
    }
    return builder.finish(spec, observed, partial(HmmSampler, product), pilot)


def _transitions(
    builder: Builder,
    log_weights: TensorVariable,
    alpha: TensorVariable,
    rho: TensorVariable,
    truncation: int,
) -> TensorVariable:
    """Add `transitions`. Its scores stay out of the trace, and so out of PyMC's checks."""
    boosted = pt.logaddexp(log_weights, pt.log(rho) - pt.log1p(-rho))
    dims = [builder.dim("component"), builder.dim("next_component", range(truncation))]
    is_stay = pt.eye(builder.model.dim_lengths[dims[1]], dtype="bool")
    log_shapes = pt.log(alpha) + pt.where(is_stay, boosted, log_weights)
    return dirichlet_rows(("transition_scores", "transitions"), log_shapes, dims, is_large=True)


def _observe(
    emissions: ProductGraph, data: TensorVariable, dims: list[str], *chain: TensorVariable
) -> TensorVariable:
    """Add `y`, given the `chain`'s weights, transitions and sequence numbers."""
    n_chain = len(chain)

    def logp(value: TensorVariable, _data: Any, *parameters: TensorVariable) -> TensorVariable:
        return Likelihood(emissions)(value, *parameters)

    def draw(data: TensorVariable, *parameters: TensorVariable) -> TensorVariable:
        labels = draw_path(pm.Uniform.dist(shape=(data.shape[0],)), *parameters[:n_chain])
        return emissions.random(data, labels, parameters[n_chain:])

    return custom(
        "y",
        data,
        *chain,
        *emissions.parameters,
        label="HiddenMarkov",
        draw=draw,
        logp=logp,
        support_ndim=data.ndim - 1,
        observed=data,
        dims=dims,
    )


def _check_size(product: Product, n_steps: int, truncation: int) -> None:
    per_draw = truncation * (1 + truncation + sum(block.atom_width for block in product.blocks))
    if truncation > MAX_TRUNCATION or per_draw > MAX_NUMBERS_PER_DRAW:
        raise ValueError(
            f"A draw would hold {truncation:,} states and {per_draw:,} numbers. The limits are "
            f"{MAX_TRUNCATION} and {MAX_NUMBERS_PER_DRAW:,}. Use a smaller `truncation`, fewer "
            "columns, or family='normal' in place of a full covariance."
        )
    advice = "Fit part of the steps, and pass the rest to `membership` or `log_density`."
    if n_steps > MAX_STEPS:
        raise ValueError(f"`sequences` has {n_steps:,} steps; the limit is {MAX_STEPS:,}. {advice}")
    check_memory(chain_bytes(product, n_steps, truncation), f"A fit of {n_steps:,} steps", advice)
