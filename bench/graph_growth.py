"""How `ctc_graph_loss` grows with a graph's arcs, and what building its graphs takes."""

import argparse
import time
from collections.abc import Callable
from statistics import median

import torch

import coco_loss
from bench import graphs, meters
from bench.cases import WORKLOADS, Case, Shape
from bench.inputs import make_batch, make_logits

# Up to 300 arcs, and then ten times that on the same frames.
USUAL = Shape(4, 1_500, 100, 1_024)
SAMPLES = 5


def seconds_of(call: Callable[[], object], device: torch.device) -> float:
    times = []
    for _ in range(SAMPLES + 1):
        began = time.perf_counter()
        call()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - began)
    return median(times[1:])


def measure(kind: str, shape: Shape, tokens: int, device: torch.device) -> None:
    """The graphs grow from targets of up to `tokens`, which need not fit the frames one by one."""
    given = graphs.make_arcs(kind, shape._replace(frames=2 * tokens, tokens=tokens))

    def build() -> coco_loss.GraphBatch:
        return coco_loss.TargetGraph.batch([coco_loss.TargetGraph(*each) for each in given])

    batch, lengths = build().to(device), make_batch(shape).input_lengths.to(device)
    logits = make_logits(Case("graph-lattice", str(shape), shape), device).requires_grad_()

    def step() -> None:
        loss = coco_loss.ctc_graph_loss(logits, batch, lengths, from_logits=True)
        torch.autograd.grad(loss, logits)

    seconds, cells = seconds_of(step, device), int((batch.arc_counts * lengths).sum())
    coco_loss.empty_cache()
    peak = meters.with_peak_bytes(step, device)[1]
    memory = "" if peak is None else f"{(peak - logits.nbytes) / 1e6:8.1f} MB"
    sizes = f"{shape.batch}x{shape.frames}x{shape.classes}"
    print(
        f"{kind:10}{sizes:16}{batch.arc_counts.float().mean():6.0f} arcs"
        f"{seconds_of(build, device) * 1e3:8.1f} ms to build"
        f"{seconds * 1e3:9.1f} ms a step{seconds / cells * 1e9:7.2f} ns an arc and frame{memory}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.graph_growth", description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument("--kind", nargs="+", choices=graphs.KINDS, default=list(graphs.KINDS))
    options = parser.parse_args()
    for kind in options.kind:
        for factor in (1, 10):
            measure(kind, USUAL, factor * USUAL.tokens, options.device)
    if "lattice" in options.kind:
        measure("lattice", WORKLOADS["nat"], 118, options.device)  # 300 arcs on average


if __name__ == "__main__":
    main()
