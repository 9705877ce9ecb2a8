import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from hdsdr.inference.rotation import ridges


@pytest.mark.parametrize(("h", "p"), [(1, 3), (2, 20)])
def test_the_scores_are_those_of_rotating_the_rows(backend, rng, h, p):
    rows, spare = rng.normal(size=(7, h, p)) * np.geomspace(1, 9, p), rng.normal(size=(4, p))
    rows[0] += 1
    X = np.vstack([spare, rows.reshape(-1, p)])
    values = np.linalg.svd(X, compute_uv=False) ** 2
    least = ridges.LEAST_RIDGE * values.mean()
    metrics = [np.eye(p)] + [
        np.linalg.inv(X.T @ X + ridge * np.eye(p))
        for ridge in (ridges.MIDDLE_RIDGE * stats.gmean(values + least), least)
    ]
    turns = np.vstack([np.eye(7)[:1], stats.uniform_direction(7).rvs(20_000, rng)])
    turned = np.tensordot(turns, rows, 1)
    statistics = np.array([np.sum(turned @ metric * turned, axis=(1, 2)) for metric in metrics])
    expected = np.mean(statistics[:, 1:] >= statistics[:, :1], axis=1)

    rank = backend(np.array(float(len(values))))
    tall = ridges.tall_scores(backend(rows), backend(X.T @ X), rank)[0]
    wide = ridges.wide_scores(backend(X @ X.T), 7, h, rank)[0]
    assert_allclose(special.ndtr(-backend.host(tall)), expected, atol=0.03)
    assert_allclose(backend.host(wide), backend.host(tall), atol=1e-6)
