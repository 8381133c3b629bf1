"""Seeding of every random generator that an optimiser can use without being given one."""

import contextlib
import random
import secrets
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from btb_suite._jit.kernel import Kernel


@Kernel
def _seed_numba(seed: int) -> None:
    """Seed the global generators of compiled code, which are separate from Python's."""
    np.random.seed(seed)
    random.seed(seed)


def get_global_generators() -> tuple[Any, Any]:
    """Return the generators behind the functions of `numpy.random` and `random`."""
    return np.random.random.__self__, random.random.__self__  # type: ignore[attr-defined]


def seed_generators(seed: int, generators: Sequence[Any]) -> None:
    """Seed the global generators, and give each of `generators` a separate stream."""
    np.random.seed(seed % 2**32)
    random.seed(seed)
    _seed_numba((seed + 2**31) % 2**32)
    for stream, generator in enumerate(generators, 1):
        if isinstance(generator, np.random.Generator):
            bits: Any = generator.bit_generator  # the pickled state includes the seed sequence
            bits.__setstate__(type(bits)([seed, stream]).__getstate__())
        elif isinstance(generator, np.random.RandomState):
            generator.seed([seed, stream])
        else:
            generator.seed(seed + (stream << 32))


@contextlib.contextmanager
def _replace_entropy(get_random_bits: Callable[[int], int]) -> Iterator[None]:
    module: Any = np.random.bit_generator
    original, module.randbits = module.randbits, get_random_bits
    try:
        yield
    finally:
        module.randbits = original


def seed_entropy(seed: int) -> contextlib.AbstractContextManager[None]:
    """Derive from `seed` the entropy of NumPy generators that are created without a seed."""
    generator = None  # most runs never need it

    def get_random_bits(bit_count: int) -> int:
        nonlocal generator
        generator = generator or random.Random(f"entropy {seed}")
        return generator.getrandbits(bit_count)

    return _replace_entropy(get_random_bits)


@contextlib.contextmanager
def preserve_generators(generators: Sequence[Any] = ()) -> Iterator[None]:
    """Restore the state of the global generators and of `generators` on exit."""
    with contextlib.ExitStack() as stack:
        for generator in (*get_global_generators(), *generators):
            if isinstance(generator, np.random.Generator):
                bits: Any = generator.bit_generator
                stack.callback(bits.__setstate__, bits.__getstate__())
            elif isinstance(generator, np.random.RandomState):
                stack.callback(generator.set_state, generator.get_state(legacy=False))
            else:
                stack.callback(generator.setstate, generator.getstate())
        yield


@contextlib.contextmanager
def suspend_seeding() -> Iterator[None]:
    """Keep the enclosed code from advancing or reseeding a run's global random streams."""
    with preserve_generators(), _replace_entropy(secrets.randbits):
        yield
