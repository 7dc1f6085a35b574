"""Random streams that depend on names, not on what was drawn before.

A draw keyed by run seed, round and site is the same in one process, on several, and after a resume.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `derive_seed` also serves the commands that start without torch.
    import torch


def derive_seed(*keys: int | str) -> int:
    """Mix keys into a 32-bit seed that does not depend on `PYTHONHASHSEED`."""
    return int.from_bytes(hashlib.blake2b(repr(keys).encode(), digest_size=4).digest())


def make_generator(*keys: int | str) -> "torch.Generator":
    """A generator on the CPU, so that every device sees the same draws."""
    import torch

    return torch.Generator().manual_seed(derive_seed(*keys))


@contextmanager
def seeded(device: "torch.device", *keys: int | str) -> Iterator[None]:
    """Seed torch's global stream inside the block, for initialisers and dropout."""
    import torch

    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        seed = derive_seed(*keys)
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield
