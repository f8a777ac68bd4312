"""Choosing a device, threads and batch sizes."""

import ctypes
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from itertools import islice

from threadpoolctl import ThreadpoolController

from texpipe.core.errors import InputError

DEVICE_PATTERN = r"^(auto|cpu|cuda(:\d+)?)$"


@cache
def has_cuda_driver() -> bool:
    """Without it torch can find no GPU, so its slow import is spared."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


@cache
def _cuda_devices() -> int:
    if not has_cuda_driver():
        return 0
    import torch

    return torch.cuda.device_count()


@cache
def _runs_kernels(device: str) -> bool:
    """A card that is too old or too new for this build of torch is still counted, and fails only when it is used."""
    import torch

    try:
        return (torch.ones(2, device=device) + 1).sum().item() == 4
    except RuntimeError:
        return False


@cache
def has_bfloat16(device: str = "cpu") -> bool:
    """Where the processor has it, networks take half the time; emulated, they are slower. Older torch cannot tell."""
    import torch

    if device != "cpu":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return hasattr(torch.cpu, "get_capabilities") and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def resolve_device(device: str) -> str:
    """Turn "auto" into "cuda" or "cpu", and check that a named device exists."""
    if not re.match(DEVICE_PATTERN, str(device)):
        raise InputError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}.")
    if device == "auto":
        return "cuda" if _cuda_devices() and _runs_kernels("cuda") else "cpu"
    if device != "cpu" and int(str(device).partition(":")[2] or 0) >= _cuda_devices():
        raise InputError(f"PyTorch finds no device {device!r}. Install its CUDA build, or use device 'cpu'.")
    if device != "cpu" and not _runs_kernels(str(device)):
        raise InputError(f"This build of PyTorch cannot run on {device!r}. Install one for that card, or use 'cpu'.")
    return str(device)


def thread_count() -> int:
    """The threads to use: OMP_NUM_THREADS, which Snakemake sets per job, or all usable cores."""
    if (requested := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return max(1, int(requested))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], threads: int | None = None
) -> list[Result]:
    """`map` over threads, for work that releases the GIL."""
    threads = threads or thread_count()
    if min(threads, len(items)) <= 1:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


_thread_pools = cache(ThreadpoolController)


def single_blas_thread() -> AbstractContextManager[object]:
    """For small matrices inside `thread_map`, where BLAS's own threads would only compete."""
    return _thread_pools().limit(limits=1, user_api="blas")


def prefetch[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Produce each item in a thread while the caller works on the one before, so that a GPU need not wait."""
    with ThreadPoolExecutor(1) as pool:
        upcoming = pool.submit(lambda: list(islice(items, 1)))
        while current := upcoming.result():
            upcoming = pool.submit(lambda: list(islice(items, 1)))
            yield current.pop()


def batch_size(device: str, bytes_per_item: int, cpu_bytes: int = 1 << 22) -> int:
    """How many items to process at once: a quarter of a GPU's free memory, or what fits a CPU's cache."""
    budget = cpu_bytes
    if device.startswith("cuda"):
        import torch

        budget = torch.cuda.mem_get_info(device)[0] // 4
    return max(1, budget // bytes_per_item)
