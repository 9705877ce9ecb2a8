import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from hdsdr.backend import random

HOST = np.empty(0)


def draw(rng):
    return random.normal(random.seed_sequence(rng), (3,), HOST)


def test_normal_draws_are_normal_and_streams_are_unrelated(backend):
    shape = (3, random.STREAM_LENGTH)
    z = backend.host(random.normal(random.seed_sequence(0), shape, backend.like))
    assert (z.shape, z.dtype) == (shape, np.float64)
    assert stats.kstest(z.ravel(), "norm").pvalue > 1e-3
    assert np.abs(np.corrcoef(z) - np.eye(3)).max() < 0.02


def test_thread_count_changes_nothing(monkeypatch):
    draws = []
    for threads in "14":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        draws.append(random.normal(random.seed_sequence(5), (200_001,), HOST))
    assert_array_equal(*draws)


def test_seeds_repeat_and_generators_advance():
    sequence = np.random.SeedSequence(3)
    random.seed_sequence(sequence).spawn(2)
    assert sequence.n_children_spawned == 0
    assert_array_equal(draw(sequence), draw(3))
    generator = np.random.default_rng(3)
    assert_array_equal(draw(generator), draw(np.random.default_rng(3)))
    assert np.all(draw(generator) != draw(np.random.default_rng(3)))
    assert np.all(draw(None) != draw(None))


@pytest.mark.parametrize("rng", [-1, 1.5, "7", True])
def test_bad_seeds(rng):
    with pytest.raises(ValueError, match="rng must be"):
        random.seed_sequence(rng)
