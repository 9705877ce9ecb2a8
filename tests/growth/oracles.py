"""Slow and literal versions of the estimators, and values from R."""

import json
from pathlib import Path

import numpy as np

from tests.helpers import svd_whitener

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text(encoding="utf-8"))
WEIGHTS = ["auto", "pinv", "ridge", "identity"]


def curves(rng, sizes, p, degree=2):
    """Correlated curves around polynomial means, as (Y, labels, D, A)."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    D, A = np.eye(len(sizes))[labels], np.vander(np.arange(1.0, p + 1), degree + 1, True)
    mean = D @ rng.normal(size=(len(sizes), degree + 1)) @ (A / A[-1]).T
    noise = rng.normal(size=(len(D), p))
    return mean + noise + 0.3 * noise.cumsum(axis=1), labels, D, A


def split(Y, D):
    means = np.linalg.lstsq(D, Y)[0]
    return means, Y - D @ means


def pinv_map(R, A, rank):
    """(A′S⁺A)⁻¹A′S⁺, through an SVD of R."""
    half = svd_whitener(R, rank)
    return np.linalg.pinv(half @ A) @ half


def ridge_map(R, A, ridge):
    weight = np.linalg.inv(R.T @ R + ridge * np.eye(len(A)))
    return np.linalg.solve(A.T @ weight @ A, A.T @ weight)


def left_out_terms(Y, D, estimator):
    """Each subject's scaled prediction error under the map that the others give."""
    one_minus_leverage, terms = 1 - np.diag(D @ np.linalg.pinv(D)), []
    for i in range(len(Y)):
        means, R = split(np.delete(Y, i, 0), np.delete(D, i, 0))
        terms.append(estimator(R) @ (Y[i] - D[i] @ means) * one_minus_leverage[i] ** 0.5)
    return np.array(terms)


def pooled_stderr(terms, D):
    return np.sqrt(np.outer(np.mean(terms**2, axis=0), np.diag(np.linalg.inv(D.T @ D))))


def group_stderr(terms, D):
    return np.sqrt((terms**2).T @ D / D.sum(axis=0) ** 2)


def conditional_stderr(Y, D, A, rank):
    means, R = split(Y, D)
    half = svd_whitener(R, rank)
    misfit = half @ (means.T - A @ pinv_map(R, A, rank) @ means.T)
    between = np.diag(np.linalg.inv(D.T @ D)) + np.sum(misfit**2, axis=0)
    within = np.sum(np.linalg.pinv(half @ A) ** 2, axis=1)
    return np.sqrt(np.outer(within, between) / (len(D) - D.shape[1] - rank + A.shape[1]))


def assert_matches_r(test, expected, host=np.asarray):
    found = [host(x) for x in (test.statistic, test.f, test.df1, test.df2, test.pvalue)]
    wanted = [expected[key] for key in ("value", "F", "df1", "df2", "p")]
    np.testing.assert_allclose(found, wanted, rtol=1e-8)
