"""Targets that have more than one right form, as graphs."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ._core.arguments import as_integer
from ._core.native import native
from ._core.openfst import read_openfst

EMPTY = -1

Tokens = Sequence[int] | Tensor
LogWeights = Sequence[float] | Sequence[Tensor] | Tensor


class GraphBatch(NamedTuple):
    """What `TargetGraph.batch` makes: B graphs of up to A arcs, as padded tensors.

    To use other weights, such as a model's, write `batch._replace(log_weights=...)`.

    Args:
        labels: (B, A), each arc's label, padded with -1.
        arc_counts: (B,), each graph's arcs.
        log_weights: (B, A), of any float dtype.
        circuits: (B, any), the graphs in the form that the kernels follow. It holds only for these
            labels.

    Example:
        >>> TargetGraph.batch([TargetGraph([(0, 1, 5)]), TargetGraph([])]).labels
        tensor([[ 5],
                [-1]])
    """

    labels: Tensor
    arc_counts: Tensor
    log_weights: Tensor
    circuits: Tensor

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "GraphBatch":
        """The batch on `device`. Gradients still reach the weights."""
        place = torch.device(device)
        return GraphBatch(*[part.to(place, non_blocking=non_blocking) for part in self])

    def pin_memory(self) -> "GraphBatch":
        """The batch in pinned memory, so that `.to(gpu, non_blocking=True)` need not wait."""
        return GraphBatch(*[part.pin_memory() if part.is_cpu else part for part in self])


class TargetGraph:
    """A weighted graph whose paths spell the right forms of one target.

    Node 0 starts every path, and a path's weight is exp of the sum of its arcs' log-weights. Cycles
    are allowed unless all their arcs are empty.

    Args:
        arcs: A triples of (source, destination, label). A label of -1 is an empty arc.
        log_weights: (A,), or `None` for zeros. A tensor is kept, not copied, and may require a
            gradient.
        finals: The nodes where a path may end. `None` means the highest.

    Example:
        >>> TargetGraph([(0, 1, 7), (1, 2, 3), (1, 2, -1)], [0.0, -0.1, -2.3])  # "7 3", or "7"
        TargetGraph(3 arcs, finals=[2])
    """

    def __init__(
        self,
        arcs: Iterable[Sequence[int]] | Tensor,
        log_weights: LogWeights | None = None,
        finals: Iterable[int] | None = None,
    ) -> None:
        self._build(arcs, finals, log_weights, None)

    def _build(
        self,
        arcs: Iterable[Sequence[int]] | Tensor,
        finals: Iterable[int] | None,
        log_weights: LogWeights | None,
        weighted_arcs: list[int] | None,
    ) -> None:
        """`weighted_arcs` says which arcs the weights are for, if not for all."""
        self._finals = None if finals is None else _integers(finals, "finals")
        self._arcs, self._circuit = native.compile_graph(_iterable(arcs, "arcs"), self._finals)
        self._labels = self._arcs[:, 2]
        self._weights = None if log_weights is None else _as_weights(log_weights)
        self._weighted_arcs = weighted_arcs
        if self._weights is None:
            return
        count = len(self._arcs if weighted_arcs is None else weighted_arcs)
        if self._weights.numel() != count:
            raise ValueError(
                f"TargetGraph: log_weights must have {count} values, one for each "
                f"{'arc' if weighted_arcs is None else 'alternative'}, not {self._weights.numel()}"
            )
        # Weights on a GPU are checked there, by each call.
        if count and self._weights.is_cpu and not self._weights.detach().max().item() < math.inf:
            weights = self.log_weights.tolist()
            arc = next(arc for arc, weight in enumerate(weights) if not weight < math.inf)
            raise ValueError(
                f"TargetGraph: arc {arc}, {self.arcs[arc]}, has a log-weight of {weights[arc]}"
            )

    @property
    def arcs(self) -> list[tuple[int, int, int]]:
        """The (source, destination, label) triples that an alignment's `target_index` counts."""
        return [tuple(arc) for arc in self._arcs.tolist()]

    @property
    def finals(self) -> list[int]:
        """The nodes where a path may end."""
        if self._finals is not None:
            return list(self._finals)
        return [int(self._arcs[:, :2].max()) if len(self._arcs) else 0]

    @property
    def log_weights(self) -> Tensor:
        """(A,), from the weights' present values."""
        if self._weights is None:
            return torch.zeros(len(self._arcs), device="cpu")
        weights = self._weights if self._weights.dim() == 1 else self._weights.flatten()
        if self._weighted_arcs is None:
            return weights
        places = torch.tensor(self._weighted_arcs, dtype=torch.int64, device=weights.device)
        return weights.new_zeros(len(self._arcs)).index_copy(0, places, weights)

    @classmethod
    def from_alternatives(
        cls, sequences: Iterable[Tokens], log_weights: LogWeights | None = None
    ) -> "TargetGraph":
        """Any one of several token sequences. `log_weights` has a number for each.

        >>> TargetGraph.from_alternatives([[4, 5], [6]]).arcs
        [(0, 1, 4), (1, 2, 5), (0, 2, 6)]
        """
        return cls._from_positions([sequences], log_weights)

    @classmethod
    def from_choices(
        cls,
        positions: Iterable[Iterable[Tokens]],
        log_weights: Sequence[LogWeights] | Tensor | None = None,
    ) -> "TargetGraph":
        """One token sequence from each position in turn, where `[]` is "nothing".

        `log_weights` has a number for each sequence: nested as `positions` is, or in one tensor.

        >>> TargetGraph.from_choices([[[1]], [[2, 3], []]], [[0.0], [-0.2, -1.7]]).arcs
        [(0, 1, 1), (1, 2, 2), (2, 3, 3), (1, 3, -1)]
        """
        choices = [
            list(_iterable(each, "a position")) for each in _iterable(positions, "positions")
        ]
        if log_weights is None or isinstance(log_weights, Tensor):
            return cls._from_positions(choices, log_weights)
        rows = [
            row if isinstance(row, Tensor) else list(_iterable(row, "a position's log_weights"))
            for row in _iterable(log_weights, "log_weights")
        ]
        if (found := [len(row) for row in rows]) != (sizes := [len(each) for each in choices]):
            raise ValueError(
                f"TargetGraph: the positions have {sizes} choices, but log_weights has {found}"
            )
        if any(isinstance(row, Tensor) for row in rows):
            return cls._from_positions(choices, torch.cat(_on_one_device(map(_as_weights, rows))))
        return cls._from_positions(choices, list(itertools.chain(*rows)))

    @classmethod
    def _from_positions(
        cls, positions: Iterable[Iterable[Tokens]], log_weights: LogWeights | None
    ) -> "TargetGraph":
        arcs: list[tuple[int, int, int]] = []
        first_arcs, start = [], 0
        for position in positions:
            sequences = [
                list(_iterable(tokens, "a sequence of tokens")) or [EMPTY]
                for tokens in _iterable(position, "sequences")
            ]
            inner, end = start + 1, start + 1 + sum(len(tokens) - 1 for tokens in sequences)
            for tokens in sequences:
                nodes = [start, *range(inner, inner + len(tokens) - 1), end]
                first_arcs.append(len(arcs))
                arcs += zip(nodes[:-1], nodes[1:], tokens, strict=True)
                inner += len(tokens) - 1
            start = end
        graph = cls.__new__(cls)
        graph._build(arcs, [start], log_weights, first_arcs)
        return graph

    @classmethod
    def from_openfst(
        cls, text: str, symbols: Mapping[str, int], *, acceptor: bool | None = None
    ) -> "TargetGraph":
        """One acceptor or transducer in OpenFst's text format, as `fstprint` writes it.

        `symbols` gives each word's class, and `<eps>` is an empty arc. A transducer's input labels
        are used. Weights are costs, so the log-weights are their negatives. Arcs keep their order,
        and a final weight adds an empty arc after them. `acceptor` settles whether a fourth column
        is a weight or an output label, where the text leaves that open.

        >>> TargetGraph.from_openfst("0 1 yes 0.1\\n0 1 no 2.3\\n1\\n", {"yes": 4, "no": 9}).arcs
        [(0, 1, 4), (0, 1, 9)]
        """
        arcs, log_weights, finals, lines = read_openfst(text, symbols, acceptor)
        try:
            return cls(arcs, log_weights, finals)
        except (TypeError, ValueError) as error:
            if not (arc := re.match(r"TargetGraph: arc (\d+)", str(error))):
                raise
            raise type(error)(f"from_openfst: line {lines[int(arc[1])]}: {error}") from None

    @staticmethod
    def batch(graphs: Iterable["TargetGraph"]) -> GraphBatch:
        """The graphs as padded tensors, on the host but for weights that are on a GPU.

        It takes the weights' present values, so batch again after they have been trained.

        >>> TargetGraph.batch([TargetGraph([(0, 1, 5)]), TargetGraph([])]).arc_counts
        tensor([1, 0])
        """
        graphs = list(_iterable(graphs, "graphs"))
        for index, graph in enumerate(graphs):
            if not isinstance(graph, TargetGraph):
                raise TypeError(
                    f"graphs[{index}] must be a TargetGraph, not {type(graph).__name__}"
                )
        labels = _padded([graph._labels for graph in graphs], torch.int64, EMPTY)
        counts = [graph._labels.shape[0] for graph in graphs]
        if any(graph._weights is not None for graph in graphs):
            weights = _on_one_device(graph.log_weights for graph in graphs)
            flat = torch.cat(weights)
            log_weights = _unpacked(flat, counts, labels.shape[1])
        else:
            log_weights = torch.zeros(labels.shape, device="cpu")
        return GraphBatch(
            labels,
            torch.tensor(counts, dtype=torch.int64, device="cpu"),
            log_weights,
            _padded([graph._circuit for graph in graphs], torch.int32, 0),
        )

    def __repr__(self) -> str:
        return f"TargetGraph({len(self._arcs)} arcs, finals={self.finals})"

    # Plain lists: a later version may compile the graph differently, and between processes each
    # tensor would take a file descriptor.
    def __getstate__(self) -> dict[str, Any]:
        weights: Any = self._weights
        if weights is not None and weights.is_cpu and not weights.requires_grad:
            weights = weights.flatten().tolist()
        return {
            "arcs": self._arcs.tolist(),
            "finals": self._finals,
            "log_weights": weights,
            "weighted_arcs": self._weighted_arcs,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._build(**state)


def _iterable(values: Any, name: str) -> Iterable[Any]:
    if hasattr(values, "tolist"):
        values = values.tolist()
    if isinstance(values, (str, bytes, Mapping)) or not isinstance(values, Iterable):
        raise TypeError(f"TargetGraph: {name} must be a sequence, not {values!r}")
    return values


def _integers(values: Iterable[int], name: str) -> list[int]:
    return [as_integer(value, f"TargetGraph: each of {name}") for value in _iterable(values, name)]


def _as_weights(values: LogWeights) -> Tensor:
    if isinstance(values, Tensor):
        if values.is_complex() or values.dtype is torch.bool:
            raise TypeError(f"TargetGraph: log_weights must hold floats, not {values.dtype}")
        return values if values.is_floating_point() else values.double()
    given = list(_iterable(values, "log_weights"))
    if Tensor in (kinds := set(map(type, given))) or torch.nn.Parameter in kinds:
        # torch.tensor would drop their gradients.
        each = [value if isinstance(value, Tensor) else _as_weights([value]) for value in given]
        return torch.cat(_on_one_device(value.reshape(1) for value in each))
    try:
        return torch.tensor(given, dtype=torch.float64, device="cpu")
    except (TypeError, ValueError) as error:
        raise TypeError(f"TargetGraph: log_weights must hold numbers: {error}") from None


def _on_one_device(tensors: Iterable[Tensor]) -> list[Tensor]:
    """On a GPU, if one of them is."""
    given = list(tensors)
    devices = [tensor.device for tensor in given if not tensor.is_cpu]
    return [tensor.to(devices[0], non_blocking=True) for tensor in given] if devices else given


def _padded(rows: list[Tensor], dtype: torch.dtype, padding: int) -> Tensor:
    if not rows:
        return torch.empty(0, 0, dtype=dtype, device="cpu")
    return pad_sequence(rows, batch_first=True, padding_value=padding)


def _unpacked(flat: Tensor, counts: list[int], width: int) -> Tensor:
    """Rows of these lengths, padded with zeros. `pad_sequence` would take a backward pass a row."""
    starts = torch.tensor([0, *itertools.accumulate(counts)], device="cpu")[:, None]
    places = starts[:-1] + torch.arange(width, device="cpu")
    places = places.where(places < starts[1:], flat.shape[0])
    padded = torch.cat([flat, flat.new_zeros(1)])
    return padded[places.to(flat.device, non_blocking=True)]
