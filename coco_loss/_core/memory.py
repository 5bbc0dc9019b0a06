"""Large CPU buffers, recycled from one call to the next.

malloc gives big blocks back to the system, and faulting a fresh one in can cost several times the
kernel that fills it. An idle buffer here is only lent back: the system takes it if it must.
"""

import contextlib
import mmap
import weakref

import torch
from torch import Tensor

_HUGE_PAGE = 2 << 20
# Smaller buffers come from torch.
SMALLEST = 2 * _HUGE_PAGE
# malloc too keeps smaller blocks outright.
_SMALLEST_LENT_BACK = 32 << 20
_MOST_IDLE = 4
# Lets batches of different sizes share a buffer.
_MOST_OVERSIZE = 4

# Changed only by single list operations, so threads and finalizers need no lock.
_idle: list[mmap.mmap] = []


def empty_cache() -> None:
    """Frees the large CPU buffers that are kept for the next call, such as the last gradient's.

    Example:
        >>> empty_cache()
    """
    _idle.clear()


def _advise(mapping: mmap.mmap, advice: str) -> None:
    with contextlib.suppress(AttributeError, OSError):  # only a hint, which a system may not know
        mapping.madvise(getattr(mmap, advice))


def _retire(mapping: mmap.mmap) -> None:
    if len(mapping) >= _SMALLEST_LENT_BACK:
        _advise(mapping, "MADV_FREE")
    _idle.append(mapping)
    del _idle[:-_MOST_IDLE]


def _take_idle(least: int, most: int) -> mmap.mmap | None:
    for mapping in sorted(_idle, key=len):
        if least <= len(mapping) <= most:
            with contextlib.suppress(ValueError):  # another thread was first
                _idle.remove(mapping)
                return mapping
    return None


def _map(size: int) -> mmap.mmap:
    # Outgrown buffers must not pile up. One of quite another size serves another part of the step.
    while _take_idle(size // _MOST_OVERSIZE, size):
        pass
    try:
        mapping = mmap.mmap(-1, -(-size // _HUGE_PAGE) * _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    except (OSError, OverflowError) as error:
        if _idle:
            empty_cache()
            return _map(size)
        raise MemoryError(f"coco_loss could not allocate {size >> 20} MiB") from error
    _advise(mapping, "MADV_HUGEPAGE")
    return mapping


def _recycled(layout: Tensor) -> Tensor:
    mapping = _take_idle(layout.nbytes, _MOST_OVERSIZE * layout.nbytes) or _map(layout.nbytes)
    # The storage owns this view, so it dies with the last tensor that shares the memory.
    view = memoryview(mapping)[: layout.nbytes]
    weakref.finalize(view, _retire, mapping).atexit = False
    tensor = torch.frombuffer(view, dtype=layout.dtype)
    return tensor.as_strided_(layout.shape, layout.stride())


def empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """A CPU tensor in a recycled buffer."""
    return _recycled(torch.empty(shape, dtype=dtype, device="meta"))


def empty_like(like: Tensor) -> Tensor:
    """`torch.empty_like`, from a recycled buffer if it is large and on the CPU."""
    if like.nbytes < SMALLEST or not like.is_cpu:
        return torch.empty_like(like)
    return _recycled(torch.empty_like(like, device="meta"))
