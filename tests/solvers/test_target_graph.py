"""Building, batching, storing and refusing graphs."""

import copy
import pickle
from math import inf, nan

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from coco_loss import TargetGraph, ctc_graph_align, ctc_graph_loss
from coco_loss._core.native import native
from tests.helpers.checks import assert_identical
from tests.helpers.graphs import chain, confusion_network, hub, lattice, mixed_graphs, spellings
from tests.helpers.problems import normal

CALLS = [ctc_graph_loss, ctc_graph_align]


def weights_by_spelling(graph):
    return {labels: each.tolist() for labels, each in spellings(graph, 9).items()}


def test_alternatives():
    graph = TargetGraph.from_alternatives(
        [[1, 2], [], torch.tensor([1, 2]), (3,)], [-1, -2, -3, -4]
    )
    assert weights_by_spelling(graph) == {(1, 2): [-1, -3], (): [-2], (3,): [-4]}
    assert weights_by_spelling(TargetGraph.from_alternatives([])) == {}


@pytest.mark.parametrize(
    "form",
    [list, torch.tensor, np.array, lambda rows: list(torch.tensor(rows))],
    ids=["lists", "tensor", "array", "rows"],
)
def test_choices(form):
    graph = TargetGraph.from_choices([[[1], [2, 3]], [[], [4]]], form([[-1.0, -2], [-10, -20]]))
    expected = {(1,): [-11], (1, 4): [-21], (2, 3): [-12], (2, 3, 4): [-22]}
    assert weights_by_spelling(graph) == expected
    assert weights_by_spelling(TargetGraph.from_choices([])) == {(): [0]}


@pytest.mark.parametrize(
    "build",
    [
        lambda w: TargetGraph([(0, 1, 1), (0, 1, 2)], w),
        lambda w: TargetGraph([(0, 1, 1), (0, 1, 2)], [w[0], w[1]]),
        lambda w: TargetGraph.from_alternatives([[1], [2]], w),
        lambda w: TargetGraph.from_choices([[[]], [[1], [2]]], [[0.0], w]),
        lambda w: TargetGraph.from_choices([[[]], [[1], [2]]], [[0.0], [w[0], w[1]]]),
    ],
)
def test_every_way_to_give_weights_keeps_their_gradient(build):
    weights = torch.tensor([0.25, 0.75]).log().requires_grad_()
    graphs = [chain([1]), build(weights)]
    ctc_graph_loss(torch.zeros(1, 2, 3), graphs, reduction="sum").backward()
    assert weights.grad.tolist() == pytest.approx([-0.25, -0.75])


def test_a_graph_follows_its_parameter_from_step_to_step():
    weights = torch.nn.Parameter(torch.zeros(2))
    graph, optimizer = (
        TargetGraph.from_alternatives([[1], [2]], weights),
        torch.optim.SGD([weights], 1),
    )
    losses = []
    for _ in range(3):
        optimizer.zero_grad()
        losses.append(ctc_graph_loss(torch.zeros(1, 3), graph))
        losses[-1].backward()
        optimizer.step()
    assert [(losses[0] - loss).item() for loss in losses] == pytest.approx([0, 0.5, 1])


def test_arcs_may_be_any_integers():
    arcs = lattice(4, 6).arcs
    expected = ctc_graph_loss(normal(7, 6), TargetGraph(arcs))
    far_apart = [
        (source * 10**15, destination * 10**15, label) for source, destination, label in arcs
    ]
    for given in (torch.tensor(arcs), np.array(arcs, np.int32), iter(arcs), far_apart):
        assert_identical(ctc_graph_loss(normal(7, 6), TargetGraph(given)), expected)
    assert ctc_graph_loss(normal(7, 6), TargetGraph(far_apart, finals=[5, 10**17])) == inf


@pytest.mark.parametrize("clone", [lambda x: pickle.loads(pickle.dumps(x)), copy.deepcopy])
def test_graphs_and_batches_pickle(clone):
    learnt = TargetGraph.from_choices([[[1], []]], torch.nn.Parameter(torch.tensor([[-1.0, -2]])))
    graphs = [*mixed_graphs(), TargetGraph.from_alternatives([[1], [2]], [-0.1, -inf]), learnt]
    assert_identical(TargetGraph.batch(clone(graphs)), TargetGraph.batch(graphs))
    assert_identical(clone(TargetGraph.batch(graphs[:-1])), TargetGraph.batch(graphs[:-1]))
    assert clone(learnt).log_weights.requires_grad


def test_a_pickle_holds_only_what_was_given():
    state = {"arcs": [[0, 1, 4]], "finals": None, "log_weights": [-1.0], "weighted_arcs": None}
    assert TargetGraph([(0, 1, 4)], [-1]).__getstate__() == state


class Lattices(torch.utils.data.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return confusion_network(3 + index, 6, seed=index)


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*multi-threaded")
@pytest.mark.parametrize("collate", [TargetGraph.batch, list], ids=["batch", "list"])
def test_workers_build_and_batch(collate):
    def losses(workers):
        loader = DataLoader(Lattices(), 3, num_workers=workers, collate_fn=collate)
        return [ctc_graph_loss(normal(9, 3, 6), graphs) for graphs in loader]

    assert_identical(losses(1), losses(0))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ([[(0, 1, 1), (1, -2, 3)]], ValueError, r"arc 1, \(1, -2, 3\), names a missing node"),
        ([[(0, 1, 1)], None, [-1]], ValueError, "finals names a missing node, -1"),
        ([[(0, 1, -100)]], ValueError, r"arc 0, \(0, 1, -100\), has a label below -1"),
        ([[(0, 1, 1), (1, 1, -1)]], ValueError, "arc 1, .* cycle of empty arcs"),
        ([[(0, 1, -1), (1, 2, -1), (2, 1, -1)]], ValueError, "arc [12], .* cycle of empty arcs"),
        ([[(0, 1, 1), (1, 2, 1)], [0, nan]], ValueError, r"arc 1, \(1, 2, 1\), .* nan"),
        ([[(0, 1, 1)], torch.tensor([inf])], ValueError, "arc 0, .* inf"),
        ([[(0, 1, 1)], [0, 0]], ValueError, "must have 1 values, one for each arc, not 2"),
        ([[(0, 1, 1)], ["a"]], TypeError, "log_weights must hold numbers"),
        ([[(0, 1, 1), (1, 2)]], TypeError, r"arc 1 must be three integers .* \(1, 2\)"),
        ([[(0, 1, 1.5)]], TypeError, "arc 0 must be three integers"),
        ([[(0, 1, "a")]], TypeError, "arc 0 must be three integers"),
        ([[(0, 1, 1)], None, 1], TypeError, "finals must be a sequence"),
        ([[(0, 1, 1)], None, {1: 0.5}], TypeError, "finals must be a sequence"),
        ([[(0, 1, 1)], None, [2**70]], ValueError, "finals"),
    ],
)
def test_a_bad_graph_is_refused(arguments, error, message):
    with pytest.raises(error, match=f"TargetGraph: .*{message}"):
        TargetGraph(*arguments)


def test_bad_choices_are_refused():
    with pytest.raises(TypeError, match="a sequence of tokens must be a sequence, not 1"):
        TargetGraph.from_choices([[1, 2]])
    with pytest.raises(ValueError, match=r"have \[2, 1\] choices, but log_weights has \[1, 2\]"):
        TargetGraph.from_choices([[[1], [2]], [[3]]], [[0], [0, 0]])


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("label", "weight", "message"),
    [
        (5, 0, "graph 1 has label 5 on arc 2, which is not a class"),
        (0, 0, "graph 1 has the blank, 0, on arc 2"),
        (1, nan, r"graph 1 has NaN or \+inf in log_weights, on arc 2"),
    ],
)
def test_a_call_names_the_graph_and_the_arc(device, call, label, weight, message):
    weights = torch.zeros(3)
    graphs = [chain([1]), TargetGraph([(0, 1, 1), (0, 1, -1), (1, 2, label)], weights)]
    weights[2] = weight
    with pytest.raises(ValueError, match=message):
        call(torch.zeros(4, 2, 5, device=device), graphs, wildcard=6)


@pytest.mark.parametrize("call", CALLS)
def test_graphs_must_match_the_scores(call):
    with pytest.raises(ValueError, match="there are 1 graphs, but log_probs has 2 sequences"):
        call(torch.zeros(4, 2, 5), [chain([1])])
    with pytest.raises(ValueError, match="pass batch_first=True"):
        call(torch.zeros(1, 4, 5), [chain([1])])
    with pytest.raises(TypeError, match=r"graphs\[0\] must be a TargetGraph, not list"):
        call(torch.zeros(4, 1, 5), [[1, 2]])
    with pytest.raises(ValueError, match=r"log_weights must be \(1, 1\)"):
        call(torch.zeros(4, 1, 5), TargetGraph.batch([chain([1])])._replace(log_weights=normal(2)))


def test_a_damaged_circuit_gives_an_error_or_the_same_result_twice(device):
    batch = TargetGraph.batch([confusion_network(5, 4)])
    scores, refused = normal(6, 1, 4).to(device), 0

    def results(circuits):
        weights = torch.zeros(1, 15, requires_grad=True)
        graphs = batch._replace(circuits=circuits, log_weights=weights)
        loss = ctc_graph_loss(scores, graphs)
        return loss, *torch.autograd.grad(loss, weights), *ctc_graph_align(scores, graphs)

    words = [*range(8), *(batch.circuits[0] >= 0).nonzero()[8::5, 0].tolist()]
    for turn, word in enumerate(words):
        circuits = batch.circuits.clone()
        circuits[0, word] = [-2, 0, 2**31 - 1, 17, 40][turn % 5]
        try:
            first = results(circuits)
        except ValueError as error:
            refused += "circuits" in str(error)
        else:
            assert_identical(results(circuits), first)
    assert 0 < refused < len(words)


@pytest.mark.parametrize("on_host", [False, True])
def test_padding_past_the_arcs_is_never_read(device, on_host):
    if on_host:
        native.show_labels()
    batch, scores = TargetGraph.batch([chain([1]), lattice(3, 6)]), normal(7, 2, 6).to(device)
    expected = ctc_graph_loss(scores, batch)
    batch.log_weights[0, 1:], batch.labels[0, 1:] = nan, 0
    assert_identical(ctc_graph_loss(scores, batch if on_host else batch.to(device)), expected)


def depth_and_size(graph):
    circuit = TargetGraph.batch([graph]).circuits[0]
    return circuit[5].item(), len(circuit)


@pytest.mark.parametrize("build", [confusion_network, hub])
@pytest.mark.parametrize("classes", [2, 30, 10**6])
def test_ten_times_the_arcs_stay_shallow_and_about_ten_times_as_large(build, classes):
    (_, size), (depth, larger_size) = (depth_and_size(build(n, classes)) for n in (500, 5000))
    assert larger_size < 16 * size
    assert depth < 40


def test_endless_overlap_is_refused_quickly():
    arcs = [(n, n + step, -1) for n in range(6000) for step in (1, 2)]
    with pytest.raises(ValueError, match="empty arcs join equal labels in too many ways"):
        TargetGraph(arcs + [(n, n + 1, 1 + n % 3000) for n in range(6001)])
