"""The peers against definitions written as loops, so that no ratio is over a wrong answer."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment

from bench.peers import axe, best_path, ctc, decoding, gather, matching


@pytest.fixture(params=["time-major", "batch-first"])
def batch(request):
    generator = torch.Generator().manual_seed(1)
    logits = 2 * torch.randn(6, 7, 4, generator=generator, dtype=torch.float64)
    logits = logits.transpose(0, 1)
    if request.param == "time-major":
        logits = logits.contiguous()
    targets = torch.randint(1, 4, (6, 3), generator=generator)
    lengths = torch.tensor([7, 5, 6, 7, 1, 4]), torch.tensor([3, 3, 2, 1, 1, 2])
    return logits.requires_grad_(), targets, *lengths


def log_softmax_in_memory_order(logits):
    if logits.is_contiguous():
        return logits.log_softmax(2)
    return logits.transpose(0, 1).log_softmax(2).transpose(0, 1)


def sentences(logits, targets, input_lengths, target_lengths):
    for b, (frames, tokens) in enumerate(zip(input_lengths, target_lengths, strict=True)):
        yield -logits[:frames, b].log_softmax(1), targets[b, :tokens].tolist()


def best_frames(cost, target):
    matchings = itertools.permutations(range(len(cost)), len(target))
    values = cost.tolist()
    return min(matchings, key=lambda m: sum(values[t][y] for t, y in zip(m, target, strict=True)))


def plain_oaxe(cost, target, min_prob=1e-300):
    terms = cost[list(best_frames(cost, target)), target]
    return terms[terms <= -math.log(min_prob)].sum()


def plain_modified_oaxe(cost, target):
    matches = sorted(zip(best_frames(cost, target), target, strict=True))
    total = (
        cost[: matches[0][0], matches[0][1]].sum() + cost[matches[-1][0] :, matches[-1][1]].sum()
    )
    for (start, left), (end, right) in itertools.pairwise(matches):
        cuts = range(start + 1, end + 1)
        total = total + min(cost[start:k, left].sum() + cost[k:end, right].sum() for k in cuts)
    return total


def plain_coco(cost, target):
    lengths = [len(cost)], [len(target)]
    monotonic = F.ctc_loss(-cost[:, None], torch.tensor([target]), *lengths, reduction="sum")
    return 0.1 * monotonic + 0.9 * plain_modified_oaxe(cost, target)


def plain_axe(cost, target, delta):
    row = [0, *cost[:, 0].cumsum(0)]
    for token in target:
        above, row = row, [row[0] + delta * cost[0, token]]
        for j, frame in enumerate(cost):
            moves = above[j] + frame[token], row[j] + frame[0], above[j + 1] + delta * frame[token]
            row.append(min(moves))
    return row[-1]


def plain_unmerged(cost, target):
    row = [0, *cost[:, 0].cumsum(0)]
    for count, token in enumerate(target):
        above, row = row, [None] * (count + 1)
        for t in range(count, len(cost)):
            ways = [above[t] + cost[t, token], *([row[t] + cost[t, 0]] if t > count else [])]
            row.append(-(-torch.stack(ways)).logsumexp(0))
    return row[-1]


def solve_padded(cost):
    return torch.stack([torch.from_numpy(linear_sum_assignment(matrix)[1]) for matrix in cost])


@pytest.mark.parametrize(
    ("peer", "plain", "options", "plain_options"),
    [
        (matching.oaxe_loss, plain_oaxe, {}, {}),
        (matching.oaxe_loss, plain_oaxe, {"match": matching.padded_matcher(solve_padded)}, {}),
        (matching.oaxe_loss, plain_oaxe, {"min_prob": 0.5}, {"min_prob": 0.5}),
        (matching.oaxe_loss, plain_modified_oaxe, {"spans": True}, {}),
        (matching.coco_loss, plain_coco, {}, {}),
        (ctc.unmerged_ctc_loss, plain_unmerged, {}, {}),
        (ctc.spaced_ctc_loss, plain_unmerged, {}, {}),
        (axe.axe_loss, plain_axe, {"delta": 0.3}, {"delta": 0.3}),
        (axe.axe_loss, plain_axe, {"delta": 4.0}, {"delta": 4.0}),
    ],
)
def test_loss_and_gradient_follow_the_definition(batch, peer, plain, options, plain_options):
    logits, *rest = batch
    loss = peer(log_softmax_in_memory_order(logits), *rest, **options)
    terms = [plain(cost, y, **plain_options) / len(y) for cost, y in sentences(*batch)]
    expected = torch.stack(terms).mean()
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(value, logits) for value in (loss, expected)))


def test_threaded_matching_equals_serial(monkeypatch):
    cost = torch.rand(3, 90, 120, generator=torch.Generator().manual_seed(0))
    lengths = torch.tensor([120, 100, 95]), torch.tensor([90, 70, 80])
    results = []
    for threads in (1, 2):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(matching.match_with_scipy(cost, *lengths))
    assert torch.equal(*results)


def test_viterbi_finds_the_best_of_all_paths(batch):
    logits, *rest = batch
    labels, scores = best_path.viterbi(logits.detach().log_softmax(2), *rest)
    for b, (cost, target) in enumerate(sentences(*batch)):
        values = cost.tolist()
        total, path = min(
            (sum(frame[y] for frame, y in zip(values, path, strict=True)), list(path))
            for path in itertools.product({0, *target}, repeat=len(cost))
            if [y for y, _ in itertools.groupby(path) if y] == target
        )
        assert labels[b].tolist() == path + [-1] * (len(logits) - len(path))
        assert scores[b].item() == pytest.approx(-total)


def test_cudnn_form_is_the_same_problem(batch):
    logits, targets, input_lengths, target_lengths = batch
    padded = ctc.blank_padding(logits, input_lengths).log_softmax(2)
    loss = F.ctc_loss(padded, *ctc.cudnn_arguments(len(logits), targets, target_lengths))
    torch.testing.assert_close(loss, F.ctc_loss(logits.log_softmax(2), *batch[1:]))


def test_collapse_drops_repeats_blanks_and_padding():
    best = torch.tensor([[2, 2, 0, 2, 3], [0, 1, 1, 4, 4]])
    tokens, lengths = decoding.collapse(best, torch.tensor([5, 3]))
    assert tokens.tolist() == [[2, 2, 3, -1, -1], [1, -1, -1, -1, -1]]
    assert lengths.tolist() == [3, 1]


def test_both_gathers_give_the_chosen_log_probs_and_their_gradient(batch):
    logits, classes, lengths, _ = batch
    classes[0, 1] = -1
    weights = torch.rand(6, 7, 3, generator=torch.Generator().manual_seed(2), dtype=torch.float64)
    expected = torch.zeros_like(weights)
    for b, t, k in itertools.product(range(6), range(7), range(3)):
        if t < lengths[b] and classes[b, k] >= 0:
            expected[b, t, k] = logits[t, b].log_softmax(0)[classes[b, k]]
    (gradient,) = torch.autograd.grad(expected, logits, weights)
    for table in (
        gather.gather_log_probs(log_softmax_in_memory_order(logits), classes, lengths),
        gather.gather_from_logits(logits, classes, lengths, batch_first=False),
        gather.gather_from_logits(logits.transpose(0, 1), classes, lengths, batch_first=True),
    ):
        torch.testing.assert_close(table, expected)
        torch.testing.assert_close(torch.autograd.grad(table, logits, weights)[0], gradient)
