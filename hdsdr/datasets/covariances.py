"""Seven covariances that between them break most shortcuts."""

from typing import Any

import numpy as np

from hdsdr.backend.checks import check_choice, check_count

COVARIANCES = ("identity", "qq", "ar1", "equicorrelated", "brownian", "factors", "unequal")


def covariance(name: str, p: int, rng: Any = 0) -> np.ndarray:
    """One of `COVARIANCES`, of size p × p.

    "qq" is QQ′ for a standard normal Q; "ar1" has correlation 0.9 between neighbours;
    "equicorrelated" has 0.5 throughout; "brownian" is min(s, t) at times 1/p to 1; "factors" is
    five standard normal loadings per variable plus unit noise; "unequal" is diagonal, with
    log-normal standard deviations. The random ones are the same on each call unless `rng` changes.

    Examples
    --------
    >>> hdsdr.datasets.covariance("brownian", 2).tolist()
    [[0.5, 0.5], [0.5, 1.0]]
    """
    check_choice(name, "the covariance", COVARIANCES)
    check_count(p, "p")
    generator, times = np.random.default_rng(rng), np.arange(1, p + 1)
    match name:
        case "qq":
            root = generator.standard_normal((p, p))
            return root @ root.T
        case "ar1":
            return 0.9 ** np.abs(times[:, None] - times)
        case "equicorrelated":
            return (np.eye(p) + 1) / 2
        case "brownian":
            return np.minimum.outer(times, times) / p
        case "factors":
            loadings = generator.standard_normal((p, 5))
            return loadings @ loadings.T + np.eye(p)
        case "unequal":
            return np.diag(generator.lognormal(size=p) ** 2)
    return np.eye(p)
