"""CTC over a graph of targets, and forced alignment to one."""

from collections.abc import Sequence

from torch import Tensor

from ._core.arguments import Lengths
from ._core.losses import LossModule
from ._core.own_input import LossWithInput
from ._core.scores import Projection
from .alignment import Alignment, aligner
from .target_graph import GraphBatch, TargetGraph

Graphs = GraphBatch | Sequence[TargetGraph] | TargetGraph

_OPTIONS = "int blank, bool merge_repeats, int? wildcard, Tensor circuits"
_ctc_graph_loss = LossWithInput("ctc_graph_loss", "log_weights", "tokens", _OPTIONS)
_ctc_graph_align = aligner("ctc_graph_align", f"{_OPTIONS}, Tensor log_weights")


def _as_batch(graphs: Graphs) -> GraphBatch:
    if isinstance(graphs, GraphBatch):
        return graphs
    return TargetGraph.batch([graphs] if isinstance(graphs, TargetGraph) else graphs)


def ctc_graph_loss(
    log_probs: Tensor | Projection,
    graphs: Graphs,
    input_lengths: Lengths = None,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    merge_repeats: bool = True,
    wildcard: int | None = None,
) -> Tensor:
    """-log of the sum, over a graph's paths, of each one's weight times its CTC probability.

    Labels that two paths spell count twice. The graphs' `log_weights` get a gradient too.

    Args:
        reduction: "none"; "sum"; "mean", each loss over the fewest tokens on any of its graph's
            paths and then the batch mean; or "token_mean", the sum over the sum of those.

    Returns:
        {loss}

    Example:
        >>> either = TargetGraph.from_alternatives([[1], [2]])
        >>> ctc_graph_loss(torch.zeros(1, 1, 4), [either], from_logits=True)  # -log(1/4 + 1/4)
        tensor(0.6931)
    """
    labels, arc_counts, log_weights, circuits = _as_batch(graphs)
    return _ctc_graph_loss(
        log_probs,
        batch_first,
        from_logits,
        input_lengths,
        labels,
        arc_counts,
        label_smoothing,
        reduction,
        zero_infinity,
        blank,
        merge_repeats,
        wildcard,
        circuits,
        log_weights,
    )


def ctc_graph_align(
    log_probs: Tensor | Projection,
    graphs: Graphs,
    input_lengths: Lengths = None,
    blank: int = 0,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
    merge_repeats: bool = True,
    wildcard: int | None = None,
) -> Alignment:
    """The best path through each graph, and its best CTC alignment.

    Returns:
        An `Alignment`, whose `target_index` is each frame's arc, and whose `score` includes the
        log-weights of the path's arcs.

    Example:
        >>> either = TargetGraph.from_alternatives([[1], [2]])
        >>> ctc_graph_align(torch.tensor([[0.0, 1, 5], [9, 0, 0]]), either).target_index
        tensor([ 1, -1])
    """
    labels, arc_counts, log_weights, circuits = _as_batch(graphs)
    return Alignment(
        *_ctc_graph_align(
            log_probs,
            batch_first,
            from_logits,
            input_lengths,
            labels,
            arc_counts,
            blank,
            merge_repeats,
            wildcard,
            circuits,
            log_weights.detach(),
        )
    )


class CTCGraphLoss(LossModule):
    """`ctc_graph_loss` as a module. It is called with the scores, graphs and input lengths.

    Example:
        >>> CTCGraphLoss(from_logits=True)(torch.zeros(1, 1, 4), [TargetGraph([(0, 1, 3)])])
        tensor(1.3863)
    """

    _function = staticmethod(ctc_graph_loss)

    def __init__(
        self,
        blank: int = 0,
        reduction: str = "mean",
        zero_infinity: bool = False,
        *,
        batch_first: bool = False,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        merge_repeats: bool = True,
        wildcard: int | None = None,
    ) -> None:
        super().__init__(
            blank=blank,
            reduction=reduction,
            zero_infinity=zero_infinity,
            batch_first=batch_first,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
            merge_repeats=merge_repeats,
            wildcard=wildcard,
        )

    def forward(  # type: ignore[override]
        self, log_probs: Tensor | Projection, graphs: Graphs, input_lengths: Lengths = None
    ) -> Tensor:
        return self._function(log_probs, graphs, input_lengths, **self._options())
