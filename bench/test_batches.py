"""Moderated genes beside limma with `duplicateCorrelation`, which R times by itself."""

import numpy as np
import pytest

from bench.genes import HAS_LIMMA, genes, limma
from bench.timing import best_time, peak_bytes
from hdsdr import growth_curve, manova


@pytest.mark.skipif(not HAS_LIMMA, reason="needs R with limma")
@pytest.mark.parametrize(
    ("count", "sizes", "p"), [(20_000, (3, 3), 6), (2000, (3, 3), 24), (5000, (8, 8), 6)]
)
def test_moderated(record, count, sizes, p):
    Y, labels, _ = genes(np.random.default_rng(0), count, sizes, p)

    def ours():
        return growth_curve(Y, labels, moderate=True).test()

    seconds, peer = best_time(ours), limma(Y, labels)[1]
    record(
        {
            "Genes × subjects × times": " × ".join(f"{side:,}" for side in Y.shape),
            "Fit and test, ms": 1e3 * seconds,
            "manova, ms": 1e3 * best_time(lambda: manova(Y, labels, moderate=True)),
            "Peak MB": peak_bytes(ours) / 1e6,
            "limma, ms": 1e3 * peer,
            "Speed-up": peer / seconds,
        }
    )
