"""A transformer that predicts every output frame at once."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass(frozen=True)
class Architecture:
    width: int
    layers: int  # in the encoder, and as many in the decoder
    heads: int
    feedforward: int
    dropout: float = 0.0
    # Each decoder layer predicts, and the next sees that prediction (DSLP, Huang et al. 2021).
    layerwise: bool = False


class Dag(NamedTuple):
    """What a Directed Acyclic Transformer predicts (Huang et al. 2022)."""

    logits: Tensor  # (B, T, V)
    links: Tensor  # (B, T, T): the log-probability of going from frame i to a later frame j


Prediction = Any  # logits (B, T, V), or a Dag


def positions(length: int, width: int, device: torch.device) -> Tensor:
    """Sinusoids, (length, width): unlike a learned table, they set no longest sentence."""
    rates = 1e4 ** (-torch.arange(0, width, 2, device=device) / width)
    angles = torch.arange(length, device=device)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width]


def padding_mask(lengths: Tensor, device: torch.device) -> Tensor:
    """(B, longest), true past each length."""
    return (torch.arange(int(lengths.max())) >= lengths[:, None]).to(device)


def stretch(states: Tensor, lengths: Tensor, frame_lengths: Tensor) -> Tensor:
    """Copies each sentence's states evenly over its frames: (B, S, width) to (B, T, width)."""
    frames = torch.arange(int(frame_lengths.max()))
    index = (frames * lengths[:, None] // frame_lengths[:, None]).clamp(max=states.size(1) - 1)
    return states.gather(1, index.to(states.device)[..., None].expand(-1, -1, states.size(2)))


class LinkHead(nn.Module):
    """One head of attention from each frame to the later frames of its sentence."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.queries_and_keys = nn.Linear(width, 2 * width)

    def forward(self, states: Tensor, frame_padding: Tensor) -> Tensor:
        queries, keys = self.queries_and_keys(states).chunk(2, dim=-1)
        scores = (queries @ keys.mT).float() * states.size(2) ** -0.5
        frames = torch.arange(states.size(1), device=states.device)
        barred = (frames <= frames[:, None]) | frame_padding[:, None]
        # Not -inf: the last frame has nowhere to go, and its row would be NaN.
        return scores.masked_fill(barred, torch.finfo(scores.dtype).min).log_softmax(dim=-1)


class Transformer(nn.Module):
    """`frames_per_token` times the source length is the output length; None is the gold length."""

    def __init__(
        self,
        architecture: Architecture,
        source_classes: int,
        target_classes: int,
        frames_per_token: int | None,
        dag: bool = False,
    ) -> None:
        super().__init__()
        width, layers = architecture.width, range(architecture.layers)
        if width % architecture.heads:
            raise ValueError(f"width {width} is not a multiple of the {architecture.heads} heads")
        layer_options: dict[str, Any] = {
            "d_model": width,
            "nhead": architecture.heads,
            "dim_feedforward": architecture.feedforward,
            "dropout": architecture.dropout,
            "batch_first": True,
            "norm_first": True,
        }
        self.width = width
        self.frames_per_token = frames_per_token
        self.source_embedding = nn.Embedding(source_classes, width)
        self.encoder = nn.ModuleList(nn.TransformerEncoderLayer(**layer_options) for _ in layers)
        self.encoder_norm = nn.LayerNorm(width)
        self.decoder = nn.ModuleList(nn.TransformerDecoderLayer(**layer_options) for _ in layers)
        self.decoder_norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, target_classes)  # its weight embeds target tokens too
        self.prediction_mixers = nn.ModuleList(
            nn.Linear(2 * width, width) for _ in layers[1:] if architecture.layerwise
        )
        for table in (self.source_embedding.weight, self.output.weight):
            nn.init.normal_(table, std=width**-0.5)
        self.link_head = LinkHead(width) if dag else None

    @property
    def device(self) -> torch.device:
        return self.output.weight.device

    def frame_lengths(self, source_lengths: Tensor, target_lengths: Tensor | None) -> Tensor:
        if self.frames_per_token is not None:
            return self.frames_per_token * source_lengths
        if target_lengths is None:
            raise ValueError("this model has one frame a target token, so it needs target lengths")
        return target_lengths

    def forward(
        self,
        source: Tensor,
        source_lengths: Tensor,
        frame_lengths: Tensor,
        hints: Tensor | None = None,
    ) -> list[Prediction]:
        """The prediction of each predicting layer; the last is the model's output.

        `hints` (B, T) holds the target tokens shown to the decoder, and -1 elsewhere.
        """
        source_padding = padding_mask(source_lengths, self.device)
        frame_padding = padding_mask(frame_lengths, self.device)

        memory = self._add_positions(self._embed(source, self.source_embedding.weight))
        for layer in self.encoder:
            memory = layer(memory, src_key_padding_mask=source_padding)
        memory = self.encoder_norm(memory)

        hidden = stretch(memory, source_lengths, frame_lengths)
        if hints is not None:
            shown = self._embed(hints.clamp(min=0), self.output.weight)
            hidden = torch.where(hints[..., None] >= 0, shown, hidden)
        hidden = self._add_positions(hidden)

        logits = []
        for depth, layer in enumerate(self.decoder):
            hidden = layer(
                hidden,
                memory,
                tgt_key_padding_mask=frame_padding,
                memory_key_padding_mask=source_padding,
            )
            if depth < len(self.prediction_mixers):
                logits.append(self._predict(hidden))
                predicted = self._embed(logits[-1].argmax(dim=-1), self.output.weight)
                hidden = self.prediction_mixers[depth](torch.cat([hidden, predicted], dim=-1))
        last = self._predict(hidden)
        if self.link_head is None:
            return [*logits, last]
        return [*logits, Dag(last, self.link_head(self.decoder_norm(hidden), frame_padding))]

    def _embed(self, tokens: Tensor, table: Tensor) -> Tensor:
        return F.embedding(tokens, table) * self.width**0.5

    def _add_positions(self, states: Tensor) -> Tensor:
        return states + positions(states.size(1), self.width, self.device)

    def _predict(self, hidden: Tensor) -> Tensor:
        return self.output(self.decoder_norm(hidden))
