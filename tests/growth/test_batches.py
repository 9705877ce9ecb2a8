"""Each problem of a batch gets the answer that it would get alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hdsdr
from tests.growth.oracles import WEIGHTS, curves


def hard_batch(rng, p):
    Y = np.stack([curves(rng, (10, 14), p)[0] for _ in range(8)])
    Y[1] += 4 * np.sin(np.arange(p))
    Y[2, 1] = Y[2, 0]
    Y[3, :, 0] = 0
    Y[4] *= 1e50
    Y[5] = 7
    Y[6, 2, 1] = np.inf
    return Y, np.repeat([0, 1], [10, 14]), [0, 1, 2, 3, 4, 7]


@pytest.mark.parametrize("p", [5, 22, 23, 60])
@pytest.mark.parametrize("weight", WEIGHTS)
def test_each_problem_of_a_batch_gets_its_own_answer(backend, rng, p, weight):
    Y, labels, good = hard_batch(rng, p)
    with pytest.warns(RuntimeWarning, match=r"(?s)\(6\): Y has NaN.*\(5\): Y has no variation"):
        fit = hdsdr.growth_curve(backend(Y), labels, 2, weight=weight)
    assert np.flatnonzero(backend.host(fit.ok)).tolist() == good

    def results(fit):
        tests = fit.test().pvalue, fit.lack_of_fit.pvalue, fit.test_parallel().pvalue
        return fit.coef, fit.stderr, fit.band(simultaneous=True).upper, fit.outlier_scores, *tests

    together = [backend.host(x) for x in results(fit)]
    assert all(np.isnan(x[5:7]).all() for x in together)
    for i in good:
        alone = hdsdr.growth_curve(Y[i], labels, 2, weight=weight)
        assert fit.weight[i] == alone.weight
        # A time with no variance has an error that is the root of a sum cancelling to 1e-11.
        rtol = 1e-5 if i == 3 else 1e-7
        for found, expected in zip(together, results(alone), strict=True):
            assert_allclose(found[i], expected, rtol=rtol, atol=1e-9)


@pytest.mark.parametrize("p", [4, 40])
@pytest.mark.parametrize("method", ["auto", "dempster", "srivastava_du", "permutation", "wilks"])
def test_manova_batches(backend, rng, p, method):
    Y, labels, good = hard_batch(rng, min(p, 20) if method == "wilks" else p)
    good = [i for i in good if (i, method) != (3, "wilks")]
    with pytest.warns(RuntimeWarning):
        result = hdsdr.manova(backend(Y), labels, method, permutations=99, rng=1)
    alone = [hdsdr.manova(Y[i], labels, method, permutations=99, rng=1).pvalue for i in good]
    assert_allclose(backend.host(result.pvalue)[good], alone, rtol=1e-7)
    assert result.to_frame()["pvalue_fdr"].notna().tolist() == [i in good for i in range(8)]


@pytest.mark.parametrize("block_bytes", [1, 10_000, None])
def test_several_batch_axes_in_slabs(rng, block_bytes):
    Y = rng.normal(size=(2, 5, 12, 20))
    fit = hdsdr.growth_curve(hdsdr.stream(Y, block_bytes=block_bytes), [0, 1] * 6, 1)
    assert fit.weight.shape == (2, 5)
    assert_allclose(fit.stderr[1, 3], hdsdr.growth_curve(Y[1, 3], [0, 1] * 6, 1).stderr)
    frame = fit.to_frame().set_index(["problem0", "problem1", "group", "term"])
    assert frame.loc[(1, 3, "1", "t"), "coef"] == fit.coef[1, 3, 1, 1]
