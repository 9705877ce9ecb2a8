import numpy as np
import pytest
from scipy import special, stats

from hdsdr.inference.rotation.saddlepoint import frame_score, sphere_score

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")  # callers are within computing_on


@pytest.mark.parametrize("size", [2, 3, 12, 200])
@pytest.mark.parametrize("rank", [1, 2, 7])
def test_a_projection_has_a_beta_tail(backend, size, rank):
    tails = np.array([0.99, 0.5, 0.05, 1e-3, 1e-6])
    values = stats.beta.isf(tails, rank / 2, size / 2)
    weights, counts = np.tile([1.0, 0.0], (5, 1)), np.array([rank, size], float)
    scores = sphere_score(*map(backend, (weights, counts, values)))
    ratios = special.ndtr(-backend.host(scores)) / tails
    assert np.all((ratios > 0.95) & (ratios < 1.2))


def test_the_score_has_no_jump_at_the_mean():
    weights = np.tile([5.0, 1.0, 0.5, 0.0], (41, 1))
    scores = sphere_score(weights, np.ones(4), 1.625 + np.linspace(-4e-4, 4e-4, 41))
    assert np.abs(np.diff(scores)).max() < 2e-5


@pytest.mark.parametrize(("size", "rows"), [(9, 1), (30, 4), (12, 5), (14, 9)])
def test_frames_match_random_rotations(rng, size, rows):
    weights = np.r_[1e3, 500, 30, 1, 1e-3, np.zeros(size - 5)]
    draws = np.sum(np.linalg.qr(rng.normal(size=(20_000, size, rows)))[0] ** 2, axis=2) @ weights
    tails = np.array([0.5, 0.05])
    scores = frame_score(
        np.tile(weights, (2, 1)), np.ones(size), np.quantile(draws, 1 - tails), rows
    )
    assert special.ndtr(-scores) == pytest.approx(tails, rel=0.15)
