import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

from hdpzoo.kernels.partitions import ALONE
from hdpzoo.stats import partitions as summaries
from tests.proofs import canonical, partitions

seeds = st.integers(0, 10**6)


def noisy_labels(seed, n_rows, n_draws):
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=(n_rows, 1))
    noise = rng.integers(ALONE, 4, size=(n_rows, n_draws))
    return np.where(rng.random(noise.shape) < 0.3, noise, truth).astype(np.int16)


@given(seeds)
def test_distances_match_scikit_learn(seed):
    labels = noisy_labels(seed, 30, 4)
    center, *others = (summaries.by_size(draw) for draw in labels.T)
    entropies = np.array([entropy(np.bincount(center)) + entropy(np.bincount(z)) for z in others])
    expected = entropies - [2 * mutual_info_score(center, z) for z in others]
    assert summaries.distances(labels, center)[1:] == pytest.approx(expected / np.log(2))


@given(seeds)
def test_the_search_finds_the_best_of_all_partitions(seed):
    labels = noisy_labels(seed, 6, 40)
    best = min(summaries.distances(labels, np.array(p)).mean() for p in partitions(6))
    assert summaries.distances(labels, summaries.best_partition(labels)).mean() == pytest.approx(
        best
    )


@given(st.lists(st.integers(0, 5), min_size=1))
def test_clusters_are_numbered_by_size(labels):
    renamed = summaries.by_size(np.array(labels))
    assert canonical(renamed) == canonical(labels)
    assert (np.diff(np.bincount(renamed)) <= 0).all()


def test_rows_that_are_alone_share_with_nobody():
    labels = np.array([[0, 1], [0, ALONE], [1, ALONE]], dtype=np.int16)
    assert summaries.coclustering(labels).tolist() == [[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]]


@given(seeds)
def test_a_search_of_part_of_the_labels_loses_no_cluster(seed):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat(range(4), [300, 200, 100, 2]))
    labels = np.column_stack([rng.permutation(5)[truth] for _ in range(80)]).astype(np.int16)
    labels[(rng.random(labels.shape) < 0.02) & (truth < 3)[:, None]] = ALONE
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(summaries, "MOST_SEARCHED", 5000)
        np.testing.assert_array_equal(summaries.best_partition(labels), truth)
