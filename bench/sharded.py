"""What a process exchanges and holds when CTC's vocabulary is sharded among gloo processes.

python -m bench.sharded [BxTxSxV] [--hidden 512] [--processes 1 2 4]
"""

import argparse
import os
import tempfile
from unittest import mock

import torch
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard

import coco_loss
from bench import meters
from bench.cases import Shape, parse_shape
from bench.inputs import make_batch, seeded

CPU = torch.device("cpu")


def _measure(rank: int, count: int, rendezvous: str, shape: Shape, width: int) -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    distributed.init_process_group("gloo", f"file://{rendezvous}", world_size=count, rank=rank)
    torch.set_num_threads(1)
    mesh, labels = init_device_mesh("cpu", (count,)), make_batch(shape).on(CPU)
    states = torch.randn(shape.frames, shape.batch, width, generator=seeded(0))
    rows = torch.randn(shape.classes // count, width, generator=seeded(1 + rank)) * width**-0.5
    hidden = DTensor.from_local(states, mesh).requires_grad_()
    weight = DTensor.from_local(rows, mesh, [Shard(0)]).requires_grad_()

    def step() -> tuple[torch.Tensor, ...]:
        loss = coco_loss.ctc_loss(coco_loss.Projection(hidden, weight), *labels)
        return torch.autograd.grad(loss, (hidden, weight))

    step()
    with mock.patch.object(distributed, "all_reduce", wraps=distributed.all_reduce) as all_reduce:
        _, peak = meters.with_peak_bytes(step, CPU)
    forward = sum(call.args[0].nbytes for call in all_reduce.call_args_list)
    sizes = (
        rows.nbytes,
        (peak or 0) - rows.nbytes - states.nbytes,
        forward,
        states.nbytes * (count > 1),
    )
    if rank == 0:
        print(f"| {count} |", " | ".join(f"{size / 1e6:.2f}" for size in sizes), "|", flush=True)
    distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.sharded", description=__doc__)
    parser.add_argument("shape", nargs="?", type=parse_shape, default="4x128x50x128000")
    parser.add_argument("--hidden", type=int, default=512)
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 2, 4])
    options = parser.parse_args()
    if any(count < 1 or options.shape.classes % count for count in options.processes):
        parser.error("each number of processes must divide V")
    print("| Processes | Weight MB | Peak MB beyond gradients | Forward MB | Backward MB |")
    print("|---:|---:|---:|---:|---:|", flush=True)
    for count in options.processes:
        with tempfile.TemporaryDirectory() as folder:
            arguments = count, f"{folder}/rendezvous", options.shape, options.hidden
            torch.multiprocessing.spawn(_measure, arguments, count)


if __name__ == "__main__":
    main()
