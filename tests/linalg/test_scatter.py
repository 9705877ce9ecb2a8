import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import hdsdr
from hdsdr.linalg import scatter_pinv
from tests.helpers import conditioned, relative_error, svd_pinv

SHAPES = [(40, 12), (30, 29), (30, 30), (30, 31), (12, 40)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("condition", [1e1, 1e3, 1e5, 1e7])
def test_agrees_with_an_svd_to_its_accuracy(backend, rng, shape, condition):
    R, x = conditioned(rng, shape, condition), rng.normal(size=(shape[1], 3))
    op, expected = scatter_pinv(backend(R)), svd_pinv(R, min(shape))
    assert op.rank == min(shape)
    assert relative_error(backend.host(op.dense()), expected) < 1e-14 * condition
    assert relative_error(backend.host(op @ x), expected @ x) < 1e-14 * condition


@pytest.mark.parametrize("shape", [(12, 8), (8, 12)])
@pytest.mark.parametrize("condition", [1e2, 1e4, 1e7])
def test_agrees_with_exact_arithmetic(rng, shape, condition):
    R = conditioned(rng, shape, condition)
    with mpmath.workdps(60):
        exact = mpmath.matrix(R.tolist())
        tall = shape[0] > shape[1]
        half = exact * (exact.T * exact) ** -1 if tall else (exact * exact.T) ** -1 * exact
        expected = np.array((half.T * half).tolist(), dtype=float)
    assert relative_error(scatter_pinv(R).dense(), expected) < 2e-15 * condition


@pytest.mark.parametrize("shape", [*SHAPES, (90, 300)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("flaw", ["centred", "repeated", "zero column", "low rank"])
def test_short_rank(backend, rng, shape, dtype, flaw):
    R = rng.normal(size=shape)
    if flaw == "centred":
        R -= R.mean(axis=0)
    elif flaw == "repeated":
        R[1:3] = R[0]
    elif flaw == "zero column":
        R[:, 3] = 0
    else:
        R = R[:, :4] @ rng.normal(size=(4, shape[1]))
    rank = np.linalg.matrix_rank(R)
    op = scatter_pinv(backend(R.astype(dtype)))
    dense = backend.host(op.dense())
    assert (op.rank, dense.dtype) == (rank, dtype)
    assert relative_error(dense, svd_pinv(R.astype(dtype), rank)) < 3e3 * np.finfo(dtype).eps


def test_each_problem_of_a_batch_has_its_own_rank(backend, rng):
    R = rng.normal(size=(2, 3, 6, 9))
    R[0, 1, 0] = R[0, 1, 1]
    R[1, 2] = 0
    op = scatter_pinv(backend(R))
    assert backend.host(op.rank).tolist() == [[6, 5, 6], [6, 6, 0]]
    assert_allclose(backend.host(op.dense()), np.linalg.pinv(R.mT @ R, rtol=1e-12), atol=1e-11)


@given(
    st.integers(1, 14),
    st.integers(1, 14),
    st.integers(1, 14),
    st.sampled_from([1e-100, 1.0, 1e100]),
    st.sampled_from([None, 64, 400]),
)
def test_penrose_conditions(m, p, rank, unit, block_bytes):
    rng = np.random.default_rng([m, p, rank])
    R = rng.normal(size=(m, rank)) @ rng.normal(size=(rank, p))
    op = scatter_pinv(hdsdr.stream(R * unit, block_bytes=block_bytes))
    S, G = R.T @ R, op.dense() * unit**2
    assert op.rank == min(m, p, rank)
    rounding = 1e-14 * np.linalg.norm(S, 2) * np.linalg.norm(G, 2)  # of these products themselves
    for left, right in [(S @ G @ S, S), (G @ S @ G, G), (S @ G, (S @ G).T), (G @ S, (G @ S).T)]:
        assert relative_error(left, right) < rounding


@pytest.mark.parametrize(
    ("R", "message"),
    [
        ([[1.0, 2.0], [np.nan, 1.0]], "NaN .* row 1, column 0"),
        ([[1.0, 2.0, -np.inf], [0.0, 1.0, 2.0]], "infinite .* row 0, column 2"),
        ([[1j, 2.0]], "complex"),
        ([[1.0, "a"]], "'a', not a real number, at row 0, column 1"),
        ([[1.0, 2.0], [1.0]], "different lengths"),
        ([1.0, 2.0], "shape"),
        ([[1e200, 1.0]], "too extreme"),
    ],
)
def test_bad_input(R, message):
    with pytest.raises(ValueError, match=message):
        scatter_pinv(R)


@pytest.mark.parametrize("shape", [(7, 20), (20, 7)])
def test_coordinates(rng, shape):
    R, x = rng.normal(size=shape), rng.normal(size=(shape[1], 2))
    op, expected = scatter_pinv(R), np.linalg.pinv(R).T @ x
    assert_allclose(op.coordinates(x), expected, atol=1e-12)
    assert_allclose(op.coordinates(x, product=R @ x), expected, atol=1e-12)
    assert_allclose(op.whiten(x, product=R @ x), op.whiten(x), atol=1e-12)


def test_operand_must_match():
    with pytest.raises(ValueError, match="operand"):
        scatter_pinv(np.eye(3)) @ np.ones(4)
