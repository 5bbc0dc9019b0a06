"""Draws docs/images/alignments.png: the terms that each loss charges for on one sentence."""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

import coco_loss

BLANK = "(blank)"
TARGET = ["yesterday", "we", "saw", "her"]
CLASSES = [BLANK, *TARGET]
# A made-up model that is sure of a good translation with its adverb at the other end.
PREDICTED = ["we", "we", "saw", BLANK, "her", "her", "yesterday", "yesterday"]
CONFIDENCE = 3.0
NOISE = 0.5
LOSSES: dict[str, Callable[..., Tensor]] = {
    "CTC: every monotonic path": coco_loss.ctc_loss,
    "AXE: the best monotonic path": coco_loss.axe_loss,
    "OAXE: a frame for each token": coco_loss.oaxe_loss,
    "Modified OAXE: a token for each frame": coco_loss.modified_oaxe_loss,
}
FULL_DOT = 330


def model_output() -> Tensor:
    """(T, V) log-probabilities. The noise breaks ties."""
    peaks = torch.eye(len(CLASSES))[[CLASSES.index(word) for word in PREDICTED]]
    noise = torch.randn(peaks.shape, generator=torch.Generator().manual_seed(0))
    return (CONFIDENCE * peaks + NOISE * noise).log_softmax(1)


def draw_panel(axes: Axes, title: str, loss_of: Callable[..., Tensor]) -> None:
    log_probs = model_output().requires_grad_()
    loss = loss_of(log_probs, torch.arange(1, len(CLASSES)), reduction="sum")
    # A loss's gradient with respect to the log-probabilities is minus each term's weight.
    (weights,) = torch.autograd.grad(-loss, log_probs)
    frames, classes = weights.nonzero(as_tuple=True)

    axes.imshow(log_probs.detach().exp().T, cmap="Blues", vmin=0, vmax=1.5)
    axes.scatter(frames, classes, FULL_DOT * weights[frames, classes], "#d9480f", linewidths=0)
    axes.set_title(f"{title} (loss {loss.item():.1f})", loc="left", size=11)
    axes.set_xticks(range(len(PREDICTED)), PREDICTED, rotation=30, ha="right")
    axes.set_yticks(range(len(CLASSES)), CLASSES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parent.parent / "docs/images/alignments.png"
    parser.add_argument("image", nargs="?", type=Path, default=default)
    image = parser.parse_args().image

    figure = Figure(figsize=(10, 6.8), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey=True)
    for axes, (title, loss_of) in zip(panels.flat, LOSSES.items(), strict=True):
        draw_panel(axes, title, loss_of)
    figure.supxlabel("Frames, each named by its most probable class", size=11)
    figure.supylabel("The blank, then the target", size=11)
    figure.savefig(image, dpi=100)


if __name__ == "__main__":
    main()
