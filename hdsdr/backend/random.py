"""Random draws on the device of a given array.

A seed gives the same numbers every time, whatever the number of threads. CPU libraries all get
NumPy's numbers; a GPU has streams of its own.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from typing import TypeAlias

import numpy as np
from numpy.random import SFC64, Generator, SeedSequence

from hdsdr.backend.arrays import Array, namespace, on_gpu, working
from hdsdr.backend.dispatch import kernel

Seed: TypeAlias = int | SeedSequence | Generator | None

STREAM_LENGTH = 2**16  # fixed, so that the draws do not depend on who makes them


def seed_sequence(rng: Seed) -> SeedSequence:
    """A user's `rng=` as a seed sequence. A generator advances; None takes fresh entropy."""
    if isinstance(rng, SeedSequence):
        # Spawning changes a sequence, and the caller's must give the same draws next time.
        return SeedSequence(rng.entropy, spawn_key=rng.spawn_key, pool_size=rng.pool_size)
    if isinstance(rng, Generator | np.random.RandomState):
        return SeedSequence(int.from_bytes(rng.bytes(16)))
    if rng is None or (isinstance(rng, Integral) and not isinstance(rng, bool) and rng >= 0):
        return SeedSequence(rng)
    raise ValueError(
        f"rng must be a whole number of at least 0, a Generator or a SeedSequence, not {rng!r}"
    )


def child(seed: SeedSequence, index: int) -> SeedSequence:
    """An independent sequence, as `seed.spawn` would give, without changing `seed`."""
    return SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, index), pool_size=seed.pool_size)


def normal(seed: SeedSequence, shape: tuple[int, ...], like: Array) -> Array:
    """Standard normal draws in float64, on the device of `like`."""
    return draw_normal(like, seed, shape)


@kernel
def draw_normal(like: Array, seed: SeedSequence, shape: tuple[int, ...]) -> Array:
    if on_gpu(like):  # PyTorch: CuPy has a version of its own
        torch = namespace(like)
        generator = torch.Generator(like.device).manual_seed(int(seed.generate_state(1, "u8")[0]))
        return torch.randn(shape, generator=generator, dtype=torch.float64, device=like.device)
    draws = np.empty(shape)
    flat = draws.reshape(-1)
    in_streams(
        seed, flat.size, STREAM_LENGTH, lambda rng, part: rng.standard_normal(out=flat[part])
    )
    return working(draws, like)


def in_streams(
    seed: SeedSequence, count: int, length: int, fill: Callable[[Generator, slice], object]
) -> None:
    """Call `fill(generator, part)` on threads, with a stream for each `length` of `count` items."""

    def run(index: int) -> None:
        part = slice(index * length, min((index + 1) * length, count))
        fill(Generator(SFC64(child(seed, index))), part)

    streams = range(-(-count // length))
    if len(streams) < 2 or (threads := min(thread_count(), len(streams))) < 2:
        for index in streams:
            run(index)
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run, streams))


def thread_count() -> int:
    """`OMP_NUM_THREADS`, which clusters set for their workers, or else the usable cores."""
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
