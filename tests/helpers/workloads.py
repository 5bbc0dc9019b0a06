"""One call of every public function, for tests of properties that all of them share."""

from functools import cache, partial

import torch

import coco_loss
from coco_loss.detection import box_costs
from tests.helpers.checks import evaluate, run
from tests.helpers.dags import decode, with_links
from tests.helpers.graphs import confusion_network, hub
from tests.helpers.problems import CALLS, DIFFERENTIABLE, Problem, per_sequence


def masked_oaxe(problem):
    tokens = problem.targets.shape[1]
    square = problem.but(scores=problem.scores[:tokens], input_lengths=problem.target_lengths)
    return run("oaxe_loss", square, mask=problem.targets > 2, min_prob=0.01, from_logits=True)


def projected_coco(problem, reduction):
    """The scores double as hidden states, and the first frames as the output layer."""
    classes = problem.scores.shape[-1]
    weight = problem.scores.flatten(0, 1)[:classes] / classes
    return run("coco_loss", problem.but(weight=weight, bias=weight[0]), reduction=reduction)


def gathering(problem):
    return evaluate(
        lambda *given: coco_loss.gather_log_probs(*given[:3], from_logits=True), problem
    )


def decoding(problem):
    return coco_loss.ctc_greedy_decode(problem.scores, problem.input_lengths)


def glancing(problem):
    """Every prediction is wrong, so every labelled frame is picked whatever the random draws."""
    alignment = coco_loss.ctc_align(*problem.arguments())
    return (coco_loss.glance_mask(alignment.labels + 1, alignment, 1.0),)


def assignment(problem):
    costs = problem.scores.transpose(0, 1)
    return (coco_loss.linear_assignment(costs, problem.input_lengths, check=False),)


def without_merging(name, problem):
    """The first token of every target becomes a wildcard."""
    classes = problem.scores.shape[-1]
    targets = problem.targets.clone()
    targets[:, :1].masked_fill_(targets[:, :1] >= 0, classes)
    options = {"merge_repeats": False, "wildcard": classes}
    return from_logits(name)(problem.but(targets=targets), **options)


def costs_of_boxes(problem):
    """Frames stand for queries, their first scores for boxes, and a target's start for classes."""
    scores = problem.scores.transpose(0, 1).sigmoid()
    starts = torch.arange(len(scores) + 1, device=scores.device)
    wanted = problem.targets[:, 0].clamp_min(0), scores[:, 0, :4]
    return (box_costs(scores, scores[..., :4], *wanted, starts, 1, 1.0, 5.0, 2.0),)


def dag(problem):
    linked = with_links(problem)
    return (
        *run("dag_loss", linked, reduction="none", from_logits=True, label_smoothing=0.1),
        *run("dag_align", linked),
        *decode(linked),
        *decode(linked, method="viterbi"),
    )


@cache
def graphs_like(batch, tokens, classes, device):
    """Kept, since making them on a GPU would wait for it."""
    kinds = hub(tokens, classes), confusion_network(min(tokens, 20), classes)
    graphs = coco_loss.TargetGraph.batch([kinds[b % 2] for b in range(batch)])
    return graphs._replace(log_weights=-graphs.labels / classes).to(device)


def on_graphs(function, problem, **options):
    """The graphs follow from the problem's shapes. Their weights travel as a Projection's."""
    scores = problem.scores
    graphs = graphs_like(*problem.targets.shape, scores.shape[-1], scores.device)

    def call(given, _, lengths, __):
        weighted = graphs._replace(log_weights=given.weight)
        return function(given.hidden, weighted, lengths, from_logits=True, **options)

    return evaluate(call, problem.but(weight=graphs.log_weights))


def from_logits(name):
    smoothing = {"label_smoothing": 0.1} if name in DIFFERENTIABLE else {}
    return partial(run, name, **per_sequence(name, from_logits=True, **smoothing))


# Each maps a problem to a tuple of tensors. T x B must be at least V, and T at least S.
KERNEL_WORKLOADS = {
    **{name: from_logits(name) for name in CALLS},
    "mean of log-probabilities": partial(run, "coco_loss"),
    "token mean": partial(run, "ctc_loss", reduction="token_mean", from_logits=True),
    "implied lengths": lambda problem: run("ctc_loss", Problem(problem.scores, problem.targets)),
    "masked oaxe": masked_oaxe,
    "spans": from_logits("ctc_token_spans"),
    "unmerged loss": partial(without_merging, "ctc_loss"),
    "unmerged path": partial(without_merging, "ctc_align"),
    "nmla": partial(run, "nmla_loss", reduction="token_mean", ctc_weight=0.1, from_logits=True),
    "dag": dag,
    "graph loss": partial(on_graphs, coco_loss.ctc_graph_loss, label_smoothing=0.1),
    "graph path": partial(on_graphs, coco_loss.ctc_graph_align),
    "gathering": gathering,
    "decoding": decoding,
    "glancing": glancing,
    "assignment": assignment,
    "boxes": costs_of_boxes,
}
WORKLOADS = {
    **KERNEL_WORKLOADS,
    "projected mean": partial(projected_coco, reduction="mean"),
    "projected none": partial(projected_coco, reduction="none"),
}
