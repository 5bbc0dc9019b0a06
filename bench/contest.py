"""What a job hands to the runner: one input, the calls to compare on it, and their judge."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

OURS = "ours"
IMPORT_SWAP = "import swap"
FLOOR = "floor"


def _unchanged(data: Tensor) -> Tensor:
    return data


@dataclass(frozen=True)
class Contender:
    """`run` is timed. `prepare` turns the input into its argument beforehand, and is not."""

    name: str
    run: Callable[[Any], Any]
    prepare: Callable[[Tensor], Any] = _unchanged
    # Its threads are not torch's, so the two pools may spin against each other.
    own_threads: bool = False
    # torch's allocator sees what it takes of a GPU's memory.
    torch_memory: bool = True

    @property
    def is_peer(self) -> bool:
        return self.name not in (OURS, IMPORT_SWAP, FLOOR)


class Disagreement(Exception):
    """A contender's answer is not the one that the others give."""


@dataclass(frozen=True)
class Contest:
    """`check` raises Disagreement, or returns figures worth recording. The first peer's result
    is its third argument: that peer needs only torch and scipy, so it is always there."""

    data: Tensor
    contenders: list[Contender]
    check: Callable[[Contender, Any, Any], dict[str, float]]
    gradient_bytes: int = 0
    # The multiply-adds of one product with the output layer, where products are to be counted.
    matmul_size: int = 0
