"""The training loop: one process or several, resumable at any update."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.parallel import DistributedDataParallel

from coco_loss.reorder.progress import progress_bar
from examples.nat.batches import Batch, Pair, collate, shuffled_epochs
from examples.nat.model import Transformer
from examples.nat.objective import Objective

MAX_GRADIENT_NORM = 1.0
RAMP_SHARE = 0.1


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_tokens: int  # source tokens in each process's batch
    learning_rate: float
    bfloat16: bool = False

    def rate_at(self, step: int) -> float:
        """Rises linearly to `learning_rate`, then falls linearly to 0 after the last update."""
        ramp = math.ceil(RAMP_SHARE * self.steps)
        rise, fall = (step + 1) / ramp, (self.steps - step) / max(self.steps - ramp, 1)
        return self.learning_rate * min(rise, fall)


def rank_and_world_size() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


class Trainer:
    def __init__(
        self, model: Transformer, pairs: Sequence[Pair], schedule: Schedule, seed: int
    ) -> None:
        self.model, self.pairs, self.schedule, self.seed = model, pairs, schedule, seed
        self.optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98), fused=True)
        self.losses: list[float] = []  # one an update
        self._replica = DistributedDataParallel(model) if dist.is_initialized() else model

    @property
    def step(self) -> int:
        return len(self.losses)

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "losses": torch.tensor(self.losses),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.losses = state["losses"].tolist()

    def train(
        self,
        objective: Objective,
        until: int,
        *,
        save: Callable[[], None] | None = None,
        save_seconds: float = 60.0,
        after_update: Callable[[], None] | None = None,
        progress: bool = True,
    ) -> None:
        """Updates up to step `until`; the first process calls `save` now and then, and last."""
        if self.step >= until:
            return
        rank, world_size = rank_and_world_size()
        stream = shuffled_epochs(self.pairs, self.schedule.batch_tokens, self.seed)
        share = itertools.islice(
            stream, self.step * world_size + rank, until * world_size, world_size
        )
        show = progress and rank == 0
        saved_at = time.monotonic()
        with progress_bar(objective.name, show, initial=self.step, total=until) as bar:
            for pairs in share:
                self.update(objective, collate(pairs, self.model.device))
                bar.set_postfix(loss=f"{np.mean(self.losses[-50:]):.3f}", refresh=False)
                bar.update()
                if after_update and rank == 0:
                    after_update()
                due = self.step == until or time.monotonic() - saved_at >= save_seconds
                if save and due and rank == 0:
                    save()
                    saved_at = time.monotonic()

    def update(self, objective: Objective, batch: Batch) -> None:
        self.model.train()
        self._seed_update()
        for group in self.optimizer.param_groups:
            group["lr"] = self.schedule.rate_at(self.step)
        frame_lengths = self.model.frame_lengths(batch.source_lengths, batch.target_lengths)
        with self._precision():
            loss = objective(self._replica, batch, frame_lengths)
        self.optimizer.zero_grad()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(self.model.parameters(), MAX_GRADIENT_NORM)
        if not (loss + norm).isfinite():  # stop before the weights, and so a checkpoint, are spoilt
            raise FloatingPointError(
                f"the {objective.name} loss or its gradient is not finite at update "
                f"{self.step + 1}; try a lower learning rate"
            )
        self.optimizer.step()
        self.losses.append(loss.item())

    @contextmanager
    def _precision(self) -> Iterator[None]:
        device_type = self.model.device.type
        with ExitStack() as stack:
            if self.schedule.bfloat16:
                # A cache would hand a glance's graph-less weights to the pass that needs gradients.
                stack.enter_context(
                    torch.autocast(device_type, torch.bfloat16, cache_enabled=False)
                )
                if device_type == "cpu":  # the fused kernel's bfloat16 backward pass is slow there
                    stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            yield

    def _seed_update(self) -> None:
        """Dropout and glancing follow from the step, so a resumed run repeats an unbroken one."""
        entropy = np.random.SeedSequence([self.seed, self.step, rank_and_world_size()[0]])
        seed = int(entropy.generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.model.device.type == "cuda":
            torch.cuda.manual_seed(seed)
