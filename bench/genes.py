"""Simulated genes, and limma's answer for them. limma needs R, with `limma` and `statmod`."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

HAS_LIMMA = bool(shutil.which("Rscript")) and not subprocess.call(
    ["Rscript", "-e", "library(limma); library(statmod)"], stderr=subprocess.DEVNULL
)


def genes(
    rng, count=5000, sizes=(3, 3), p=6, effect="shift", size=3.0, noise="AR", spread=1.0, shared=0.0
):
    """(Y, labels, differs). One gene in 20 differs, by `size` of its standard deviations.

    Each gene has its own log-normal scale, and an AR coefficient between 0.2 and 0.9. The first
    group's noise is `spread` times as large or, for "by gene", a log-normal factor times. Each
    sample also has a random value that enters all genes, and adds `shared` to their mean variance.
    """
    labels, t, differs = np.repeat([0, 1], sizes), np.arange(p), np.arange(count) % 20 == 0
    rho, scales = rng.uniform(0.2, 0.9, count), rng.lognormal(0, 0.5, count)
    if noise == "alternating":
        rho[rng.random(count) < 0.1] = -0.7
    if noise == "two scales":
        scales = np.where(rng.random(count) < 0.1, 10.0, 1.0)
    root = np.linalg.cholesky(rho[:, None, None] ** np.abs(t[:, None] - t))
    if noise == "Wishart":
        root = root @ rng.normal(size=(count, p, p + 2)) / (p + 2) ** 0.5
    Y = rng.normal(size=(count, len(labels), root.shape[-1])) @ root.mT
    if shared:
        Y += shared**0.5 * rng.normal(size=(count, 1, 1)) * rng.normal(size=Y.shape[1:])
    if noise == "t":
        Y /= (rng.chisquare(5, (*Y.shape[:2], 1)) / 3) ** 0.5
    Y[:, labels == 0] *= rng.lognormal(0, 0.5, (count, 1, 1)) if spread == "by gene" else spread
    curves = {"shift": 1, "ramp": t / max(p - 1, 1), "any": rng.normal(0, 0.4, (count, 1, p))}
    Y += size * differs[:, None, None] * labels[:, None] * curves[effect]
    return Y * scales[:, None, None], labels, differs


def limma(Y, labels):
    """The p-values, and the seconds that R took for them, with sorted `labels` of 0 and 1."""
    with tempfile.TemporaryDirectory() as folder:
        Y.tofile(file := Path(folder) / "values")
        sizes = map(str, (Y.shape[-1], *np.bincount(labels)))
        subprocess.run(["Rscript", Path(__file__).with_name("limma.R"), file, *sizes], check=True)
        found = np.fromfile(file)
    return found[:-1], found[-1]
