import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests

from hdsdr.results.multiplicity import adjust


@pytest.mark.parametrize(
    ("ours", "theirs"), [("fdr", "fdr_bh"), ("holm",) * 2, ("bonferroni",) * 2]
)
def test_adjustments_match_statsmodels_and_skip_nan(rng, ours, theirs):
    pvalues = rng.uniform(size=30) ** 4
    found = adjust(np.r_[np.nan, pvalues][:, None], ours)[:, 0]
    assert_allclose(found, np.r_[np.nan, multipletests(pvalues, method=theirs)[1]])
