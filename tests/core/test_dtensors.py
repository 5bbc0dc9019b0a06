"""DTensors on 2 and 4 gloo processes give what one process does with whole tensors.

Processes are slow to start, so each runs all the checks for its number of them.
"""

import copy
from functools import partial
from unittest import mock

import pytest
import torch
from torch import distributed, nn

import coco_loss
from coco_loss._core import chunks
from tests.helpers.checks import as_tuple, assert_close, evaluate, upstream_gradient
from tests.helpers.dags import with_links
from tests.helpers.pages import function_from
from tests.helpers.problems import (
    ALIGNERS,
    LOSSES,
    REDUCTIONS,
    normal,
    ragged_problem,
    with_projection,
)
from tests.helpers.processes import join_gloo_group, run_on_processes

if distributed.is_available():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor, parallel

pytestmark = pytest.mark.skipif(not distributed.is_available(), reason="needs torch.distributed")
CLASSES, WIDTH = 11, 6


def problem_of(classes=CLASSES, batch=5):
    return ragged_problem(9, batch, classes, 3, dtype=torch.float64)


def gathering(scores, targets, input_lengths, _, **options):
    return coco_loss.gather_log_probs(scores, targets, input_lengths, **options)


def as_graphs(targets):
    """Each target, or its first token alone."""
    rows = [row[row >= 0].tolist() for row in targets]
    return [coco_loss.TargetGraph.from_alternatives([row, row[:1]], [-0.3, -1]) for row in rows]


def graph_loss(scores, targets, input_lengths, _, **options):
    return coco_loss.ctc_graph_loss(scores, as_graphs(targets), input_lengths, **options)


def graph_align(scores, targets, input_lengths, _, **options):
    return coco_loss.ctc_graph_align(scores, as_graphs(targets), input_lengths, **options)


def calls():
    """Each function with its options, and what it makes of a problem."""
    same = copy.copy
    for name in LOSSES:
        yield getattr(coco_loss, name), {"label_smoothing": 0.1}, same
    for name in (*ALIGNERS, "ctc_token_spans", "coco_terms"):
        yield getattr(coco_loss, name), {}, same
    for reduction in REDUCTIONS:
        yield coco_loss.coco_loss, {"reduction": reduction}, same
        yield coco_loss.nmla_loss, {"reduction": reduction, "ctc_weight": 0.1}, same
    yield gathering, {}, same
    yield graph_loss, {"reduction": "token_mean"}, same
    yield graph_align, {}, same
    yield coco_loss.dag_loss, {"label_smoothing": 0.1}, with_links
    yield coco_loss.dag_align, {}, with_links
    yield coco_loss.ctc_token_spans, {}, lambda problem: problem.concatenated()
    yield coco_loss.ctc_loss, {}, lambda problem: problem.but(target_lengths=None)


def sharded(problem, mesh):
    """The mesh's last dimension divides the classes, and any other the batch."""

    def place(tensor, by_batch, by_class):
        placements = [*[by_batch] * (mesh.ndim - 1), by_class]
        return distribute_tensor(tensor, mesh, placements, src_data_rank=None)

    if problem.weight is None:
        return problem.but(scores=place(problem.scores, Shard(1), Shard(2)))
    return problem.but(
        scores=place(problem.scores, Shard(1), Replicate()),
        weight=place(problem.weight, Replicate(), Shard(0)),
        bias=None if problem.bias is None else place(problem.bias, Replicate(), Shard(0)),
    )


def whole(tensor):
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def check(function, problem, mesh, **options):
    spread = sharded(problem, mesh).map_floats(lambda tensor: tensor.detach().requires_grad_())
    results = as_tuple(function(*spread.arguments(), from_logits=True, **options))
    assert all(isinstance(result, DTensor) for result in results)
    if function.__name__.endswith("loss"):
        assert all(placement.is_replicate() for placement in results[0].placements)
    results, leaves, gradients = [*map(whole, results)], [*spread.floats().values()], ()
    if results[0].requires_grad:
        upstream = [upstream_gradient(result, 2 * index) for index, result in enumerate(results)]
        gradients = torch.autograd.grad(results, leaves, upstream)
        for gradient, leaf in zip(gradients, leaves, strict=True):
            assert getattr(gradient, "placements", None) == getattr(leaf, "placements", None)
    expected = evaluate(function, problem, from_logits=True, **options)
    assert_close([*results, *map(whole, gradients)], expected)


def check_calls(mesh):
    for function, options, adapt in calls():
        for problem in (problem_of(), with_projection(problem_of())):
            check(function, adapt(problem), mesh, **options)
    # Chunks of 4 rows on the widest shard, so that sequences need several.
    with mock.patch.object(chunks, "CHUNK_BYTES", 4 * 8 * -(-CLASSES // mesh.size(-1))):
        for reduction in ("mean", "none"):
            check(
                coco_loss.ctc_loss,
                with_projection(problem_of()),
                mesh,
                reduction=reduction,
                label_smoothing=0.1,
            )
            check(coco_loss.nmla_loss, with_projection(problem_of()), mesh, reduction=reduction)


def check_a_process_without_classes(mesh):
    projected = with_projection(problem_of(5))
    for problem in (problem_of(5), projected, projected.but(bias=None)):
        check(coco_loss.coco_loss, problem, mesh, label_smoothing=0.1)


def check_labels_of_a_divided_batch(mesh):
    problem = problem_of()
    spread = sharded(problem, mesh)
    by_batch = partial(distribute_tensor, device_mesh=mesh, placements=[Shard(0), Replicate()])
    labels = map(by_batch, problem.arguments()[1:])
    loss = coco_loss.ctc_loss(spread.scores.transpose(0, 1), *labels, batch_first=True)
    assert_close(whole(loss), coco_loss.ctc_loss(*problem.arguments()))
    with pytest.raises(ValueError, match=r"targets is \(2, 3\).*5 sequences"):
        coco_loss.ctc_loss(spread.scores, problem.targets[:2])
    # One process of each pair has no sequence.
    check(coco_loss.ctc_loss, with_projection(problem_of(batch=1)), mesh, reduction="token_mean")
    nobody = distribute_tensor(normal(9, 0, CLASSES), mesh, [Shard(1), Shard(2)])
    assert whole(coco_loss.ctc_loss(nobody, [], [], [])) == 0


def check_torchs_tensor_parallel_layers(mesh):
    torch.manual_seed(0)
    alone = nn.Sequential(nn.Linear(CLASSES, 8), nn.Linear(8, WIDTH), nn.Linear(WIDTH, 12)).double()
    plan = {
        "0": parallel.ColwiseParallel(),
        "1": parallel.RowwiseParallel(use_local_output=False),
        "2": parallel.ColwiseParallel(use_local_output=False),
    }
    model, problem = parallel.parallelize_module(copy.deepcopy(alone), mesh, plan), problem_of()

    def gradients(layers, projects):
        hidden, head = layers[:2](problem.scores), layers[2]
        scores = coco_loss.Projection(hidden, head.weight, head.bias) if projects else head(hidden)
        loss = coco_loss.ctc_loss(scores, *problem.arguments()[1:], from_logits=True)
        return [*map(whole, torch.autograd.grad(loss, [*layers.parameters()]))]

    for projects in (False, True):
        assert_close(gradients(model, projects), gradients(alone, projects))
    for decode in (coco_loss.ctc_greedy_decode, coco_loss.ctc_beam_decode):
        with pytest.raises(TypeError, match="full_tensor"):
            decode(model(problem.scores))


def check_the_recipe_for_fsdp_and_ddp(mesh):
    torch.manual_seed(0)
    alone = function_from("distributed.md", "Head")(WIDTH, CLASSES).double()
    problem, rank = with_projection(problem_of(batch=4)), distributed.get_rank()
    hidden, targets = problem.scores.transpose(0, 1), problem.targets
    alone(hidden, targets, problem.input_lengths).backward()
    mine = hidden[rank::2], targets[rank::2], problem.input_lengths[rank::2]
    with_ddp = partial(nn.parallel.DistributedDataParallel, find_unused_parameters=True)
    for wrap in (with_ddp, partial(fully_shard, mesh=mesh)):
        model = wrap(copy.deepcopy(alone))
        model.zero_grad()
        model(*mine).backward()
        for parameter, expected in zip(model.parameters(), alone.parameters(), strict=True):
            assert_close(whole(parameter.grad), expected.grad)
    outside = coco_loss.Projection(normal(9, WIDTH).double(), model.output.weight)
    with pytest.raises(ValueError, match=r"weight is a DTensor.*inside the forward"):
        coco_loss.ctc_loss(outside, [1, 2])


def on_two_processes(*meeting):
    join_gloo_group(*meeting)
    mesh = init_device_mesh("cpu", (2,))
    check_calls(mesh)
    check_torchs_tensor_parallel_layers(mesh)
    check_the_recipe_for_fsdp_and_ddp(mesh)
    check(coco_loss.ctc_loss, problem_of(), init_device_mesh("cpu", (2, 1)), reduction="token_mean")
    distributed.destroy_process_group()


def on_four_processes(*meeting):
    join_gloo_group(*meeting)
    line, square = init_device_mesh("cpu", (4,)), init_device_mesh("cpu", (2, 2))
    check_calls(line)
    check_a_process_without_classes(line)
    check_calls(square)
    check_labels_of_a_divided_batch(square)
    distributed.destroy_process_group()


def test_two_processes(tmp_path):
    run_on_processes(on_two_processes, 2, tmp_path)


def test_four_processes(tmp_path):
    run_on_processes(on_four_processes, 4, tmp_path)
