"""Seeds each generator as its library is imported, so that the job's own seeds come later and win."""

from __future__ import annotations

import itertools
import os
import sys
import zlib

from .. import progress
from ..importing import when_imported
from ..wrapping import patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(restarting: bool) -> None:
    if restarting:
        when_imported("torch", _restart_in_each_step)
    when_imported("random", lambda random: random.seed(_seed()))
    when_imported("numpy.random", _seed_numpy)
    when_imported("torch", lambda torch: torch.manual_seed(_seed()))
    when_imported("torch", _choose_vector_kernels)
    when_imported("mxnet", lambda mxnet: mxnet.random.seed(_seed()))


def process_name() -> str:
    """The same in every trial, and different for each rank and each child."""
    processes = sys.modules.get("multiprocessing.process")
    # Lightning's own launcher sets no RANK.
    local = int(os.environ.get("NODE_RANK") or 0) * 1000 + int(os.environ.get("LOCAL_RANK") or 0)
    return f"{os.environ.get('RANK', local):>6} {processes.current_process().name if processes else 'MainProcess'}"


def _seed() -> int:
    return zlib.crc32(process_name().encode()) >> 1


def _seed_numpy(random: Any) -> None:
    random.seed(_seed())
    # `default_rng()` without a seed asks this function for entropy.
    if hasattr(getattr(random, "bit_generator", None), "randbits"):
        drawn, offset = itertools.count(), int(os.environ.get("UNSTALL_TRIAL_SEED_OFFSET") or 0)
        random.bit_generator.randbits = lambda bits: (_seed() + offset) << 32 | next(drawn)


def _choose_vector_kernels(torch: Any) -> None:
    """MKL chooses them in its first call. Where threads make that call together, one may get a less exact kernel."""
    torch.ones(1).sqrt()


def _restart_in_each_step(torch: Any) -> None:
    """Makes a step's random numbers independent of how many an evaluation before it drew.

    The generators go back to the step's own seed wherever training may take over again.
    """
    passes = 0

    def restart(*_: Any) -> None:
        seed = (_seed() + passes) % 2**31
        torch.manual_seed(seed)
        for name in ("random", "numpy.random"):
            if name in sys.modules:
                sys.modules[name].seed(seed)

    def after_backward(done: int) -> None:
        nonlocal passes
        passes = done
        restart()

    def when_training(*_: Any) -> None:
        if passes:  # until then both sides draw alike, and the job's models must not all get the same weights
            restart()

    progress.listen(progress.after_backward, after_backward)
    patch(torch.utils.data.DataLoader, "__iter__", when_training, when_training)
    patch(torch.utils.data.dataloader._BaseDataLoaderIter, "__next__", when_training)
    patch(torch.nn.Module, "train", after=when_training)
