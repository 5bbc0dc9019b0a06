"""Operations that read scores and have no gradient: the aligners and decoders."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from torch import Tensor

from .arguments import Parameters
from .chunks import source_of
from .dispatch import Registered, detached
from .native import native
from .private_torch import is_watched
from .scores import SCHEMA, Projection, Scores, as_scores, call_on_shards

Fake = Callable[[Scores, tuple[int, ...], dict[str, Any]], tuple[Tensor, ...]]


def waits_for_lengths(arguments: dict[str, Any]) -> bool:
    """Concatenated targets are split on the host."""
    return arguments.get("target_lengths") is not None and arguments["targets"].dim() == 1


def refuse_shards() -> NoReturn:
    raise TypeError(
        "the decoders take no DTensor: pass the full_tensor() of log_probs, or of its parts"
    )


class Reader:
    """The binding `name`, which takes scores, `batch_first`, and then `parameters`.

    `fake` gives empty results, from the scores, their (B, T) or (T,), and the arguments by name.
    """

    def __init__(
        self,
        name: str,
        parameters: str,
        results: int,
        fake: Fake,
        takes_shards: bool = False,
    ) -> None:
        self.kernel = getattr(native, name)
        self.parameters = Parameters(f"bool batch_first, {parameters}")
        self._fake, self._takes_shards = fake, takes_shards
        self.registered = Registered(
            name, f"{SCHEMA}, {self.parameters.schema}", results, self._run, self._run_fake
        )

    def _solve(self, scores: Scores, arguments: Sequence[Any]) -> Any:
        return self.kernel(*source_of(scores, arguments[0]), *arguments)

    def _run(self, *arguments: Any) -> Any:
        return self._solve(Scores(*arguments[:4]), arguments[4:])

    def _run_fake(self, *arguments: Any) -> tuple[Tensor, ...]:
        scores, named = Scores(*arguments[:4]), self.parameters.by_name(arguments[4:])
        return self._fake(scores, scores.batch_and_frames(named["batch_first"]), named)

    def __call__(self, log_probs: Tensor | Projection, *arguments: Any) -> tuple[Tensor, ...]:
        results = None if is_watched() else self.kernel(log_probs, None, *arguments)
        if results is not None:
            return results
        scores = Scores._make(map(detached, as_scores(log_probs)))
        converted = self.parameters.convert(arguments)
        if scores.are_distributed():
            if not self._takes_shards:
                refuse_shards()
            return call_on_shards(self, scores, self.parameters, converted)
        results = self._solve(scores, converted) if scores.skip_dispatcher() else None
        if results is not None:
            return results
        waits = waits_for_lengths(self.parameters.by_name(converted))
        return self.registered(*scores[:4], *converted, waits=waits)
