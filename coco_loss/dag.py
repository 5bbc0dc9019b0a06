"""The Directed Acyclic Transformer's loss, aligner and decoders (Huang et al. 2022)."""

from torch import Tensor

from ._core.arguments import Lengths, Targets
from ._core.dispatch import detached
from ._core.losses import LossModule
from ._core.own_input import LossWithInput
from ._core.readers import Reader
from ._core.scores import Projection
from .alignment import Alignment, aligner
from .decoding import empty_tokens

_METHODS = ("lookahead", "viterbi")

_dag_loss = LossWithInput("dag_loss", "links", "later_frames")
_dag_align = aligner("dag_align", "Tensor links")
_dag_decode = Reader(
    "dag_decode",
    "bool from_logits, Tensor? input_lengths, Tensor links, bool is_viterbi, float length_penalty",
    2,
    empty_tokens,
)


def dag_loss(
    log_probs: Tensor | Projection,
    links: Tensor,
    targets: Targets,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    reduction: str = "mean",
    zero_infinity: bool = False,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> Tensor:
    """Minus the log of the sum over paths that emit the target, one token at each of their frames.

    A path goes from a sequence's first frame to its last. There is no blank, so targets carry their
    own start and end tokens. `links` gets a gradient too.

    Returns:
        {loss}

    Example:
        >>> log_probs = torch.full((4, 2), 0.5).log()
        >>> links = torch.full((4, 4), 0.5).log()
        >>> # Two paths, through frame 1 or frame 2, each of three tokens and two links.
        >>> dag_loss(log_probs, links, torch.tensor([0, 1, 0]), reduction="sum").neg().exp()
        tensor(0.0625)
    """
    return _dag_loss(
        log_probs,
        batch_first,
        from_logits,
        input_lengths,
        targets,
        target_lengths,
        label_smoothing,
        reduction,
        zero_infinity,
        links,
    )


def dag_align(
    log_probs: Tensor | Projection,
    links: Tensor,
    targets: Targets,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Alignment:
    """The most probable of the paths that `dag_loss` sums, for the same arguments.

    Returns:
        An `Alignment`. `labels` and `target_index` are (B, T), with -1 on the frames that the path
        skips. `score` is (B,), and includes the links.

    Example:
        >>> log_probs = torch.tensor([[0.9, 0.1], [0.8, 0.2], [0.3, 0.7], [0.9, 0.1]]).log()
        >>> dag_align(log_probs, torch.zeros(4, 4), torch.tensor([0, 1, 0])).target_index
        tensor([ 0, -1,  1,  2])
    """
    return Alignment(
        *_dag_align(
            log_probs,
            batch_first,
            from_logits,
            input_lengths,
            targets,
            target_lengths,
            detached(links),
        )
    )


def dag_decode(
    log_probs: Tensor | Projection,
    links: Tensor,
    input_lengths: Lengths = None,
    *,
    method: str = "lookahead",
    length_penalty: float = 1.0,
    batch_first: bool = False,
    from_logits: bool = False,
) -> tuple[Tensor, Tensor]:
    """The best class of each frame on one path, without a token that equals the one before.

    A path's score is the sum of its links and of its frames' best log-probabilities.

    Args:
        method: "lookahead" takes the best next step from each frame. "viterbi" finds the best path
            of every length n, and takes the one with the best `score / n ** length_penalty`.
        length_penalty: For "viterbi". More of it gives longer output, and 0 the best score.

    Returns:
        The tokens, (B, T) and padded with -1, and their lengths, (B,). A sequence that finds no
        way to its last frame, or that uses NaN or +inf, has length 0.

    Example:
        >>> log_probs = torch.eye(4).mul(10).log_softmax(1)  # frame t says t
        >>> links = torch.tensor([[0, 0.1, 0.8, 0.1], [0, 0, 0.5, 0.5], [0, 0, 0, 1], [0] * 4])
        >>> dag_decode(log_probs, links.log())
        (tensor([ 0,  2,  3, -1]), tensor(3))
    """
    if method not in _METHODS:
        raise ValueError(f"method must be one of {_METHODS}, not {method!r}")
    tokens, lengths = _dag_decode(
        log_probs,
        batch_first,
        from_logits,
        input_lengths,
        detached(links),
        method == "viterbi",
        length_penalty,
    )
    return tokens, lengths


class DAGLoss(LossModule):
    """`dag_loss` as a module. It takes the options when built, and the tensors when called.

    Example:
        >>> criterion = DAGLoss(reduction="sum", from_logits=True)
        >>> criterion(torch.zeros(2, 2), torch.zeros(2, 2), torch.tensor([0, 1])).exp()
        tensor(4.)
    """

    def __init__(
        self,
        *,
        reduction: str = "mean",
        zero_infinity: bool = False,
        batch_first: bool = False,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            reduction=reduction,
            zero_infinity=zero_infinity,
            batch_first=batch_first,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
        )

    def forward(  # type: ignore[override]
        self,
        log_probs: Tensor | Projection,
        links: Tensor,
        targets: Targets,
        input_lengths: Lengths = None,
        target_lengths: Lengths = None,
    ) -> Tensor:
        return dag_loss(log_probs, links, targets, input_lengths, target_lengths, **self._options())
