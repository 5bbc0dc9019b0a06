"""`python -m bench.accuracy`: the largest error of a float32 CTC logit gradient, as Markdown."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

import coco_loss

CLASSES = 32
# Frames, tokens, and the standard deviation of the logits.
CASES = [(64, 28, 30), (500, 150, 2), (8000, 2000, 2), (20000, 5, 0)]


def ours(logits: Tensor, targets: Tensor) -> Tensor:
    return coco_loss.ctc_loss(logits, targets, reduction="sum", from_logits=True)


def torchs(logits: Tensor, targets: Tensor) -> Tensor:
    lengths = torch.tensor(len(logits)), torch.tensor(len(targets))
    return functional.ctc_loss(logits.log_softmax(-1), targets, *lengths, reduction="sum")


def gradient(loss: Callable[[Tensor, Tensor], Tensor], logits: Tensor, targets: Tensor) -> Tensor:
    leaf = logits.detach().requires_grad_()
    return torch.autograd.grad(loss(leaf, targets), leaf)[0]


def main() -> None:
    torch.manual_seed(0)
    print("| T | S | Deviation of the logits | coco_loss | torch |\n|---:|---:|---:|---:|---:|")
    for frames, tokens, deviation in CASES:
        logits = deviation * torch.randn(frames, CLASSES)
        targets = torch.randint(1, CLASSES, (tokens,))
        exact = gradient(torchs, logits.double(), targets)
        errors = [(gradient(loss, logits, targets) - exact).abs().max() for loss in (ours, torchs)]
        print(f"| {frames} | {tokens} | {deviation} | {errors[0]:.1e} | {errors[1]:.1e} |")


if __name__ == "__main__":
    main()
