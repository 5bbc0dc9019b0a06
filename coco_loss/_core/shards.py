"""One process's part of scores that are divided among processes, for csrc/python/source.h."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, distributed


@dataclass(frozen=True)
class Shard:
    classes: int  # of all shards
    first_class: int
    # Among the processes that divide the classes. `group` is None if they are not divided.
    place: int
    count: int
    group: Any
    batch: int  # of all shards
    batch_groups: tuple[Any, ...]

    def widest(self) -> int:
        return -(-self.classes // self.count)

    def exchange(self, parcels: Tensor) -> None:
        distributed.all_reduce(parcels, group=self.group)

    def sum_over_batch(self, values: Tensor) -> None:
        for group in self.batch_groups:
            distributed.all_reduce(values, group=group)
