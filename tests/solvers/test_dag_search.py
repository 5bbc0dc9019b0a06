"""The DAG's aligner and decoders."""

from itertools import combinations, groupby, pairwise
from math import inf, nan

import pytest
import torch

import coco_loss
from coco_loss import reference
from tests.helpers.checks import assert_close, assert_identical, check_against_reference, run
from tests.helpers.dags import dag_problem, decode
from tests.helpers.problems import FLOAT_DTYPES, with_projection

METHODS = ("lookahead", "viterbi")
SIZES = [
    ([16, 17, 15, 32, 33], [16, 17, 2, 9, 20]),
    ([100, 81], [35, 70]),
    ([0, 0, 1, 1, 1, 2, 3, 3], [0, 1, 0, 1, 2, 1, 4, 3]),
    ([0], [0]),
    ([], []),
]


def check_decoding(problem, device, **options):
    actual = decode(problem.to(device), **options)
    assert all(result.device == device for result in actual)
    assert_identical(actual, decode(problem, reference, **options))
    return [result.cpu() for result in actual]


def check_all_three(problem, device, **options):
    """Returns the alignment's scores, and each method's lengths."""
    score = check_against_reference("dag_align", problem, device, **options)[2]
    return score, *(check_decoding(problem, device, method=way, **options)[1] for way in METHODS)


def paths_of(frames, length):
    return [[0, *middle, frames - 1] for middle in combinations(range(1, frames - 1), length - 2)]


def score_of(path, log_probs, labels, links):
    return float(log_probs[path, labels].sum() + sum(links[step] for step in pairwise(path)))


@pytest.mark.parametrize("seed", range(3))
def test_the_alignment_is_the_best_of_all_paths(device, seed):
    problem = dag_problem([9], [5], seed=seed)
    given = problem.scores[:, 0], problem.targets[0], problem.links[0]
    best = max(paths_of(9, 5), key=lambda path: score_of(path, *given))
    labels, index, score = check_against_reference("dag_align", problem, device)
    assert (index[0] >= 0).nonzero().flatten().tolist() == best
    assert index[0, best].tolist() == [0, 1, 2, 3, 4]
    assert labels[0, best].equal(problem.targets[0])
    assert score.item() == pytest.approx(score_of(best, *given), abs=1e-5)


@pytest.mark.parametrize("penalty", [0, 0.6, 1, 2])
def test_viterbi_is_the_best_of_all_paths(device, penalty):
    problem = dag_problem([9], [2], 20, seed=4)
    log_probs = problem.scores[:, 0].log_softmax(1)
    classes = log_probs.argmax(1)
    best = max(
        (path for length in range(2, 10) for path in paths_of(9, length)),
        key=lambda path: (
            score_of(path, log_probs, classes[path], problem.links[0]) / len(path) ** penalty
        ),
    )
    options = {"method": "viterbi", "length_penalty": penalty, "from_logits": True}
    tokens, lengths = check_decoding(problem, device, **options)
    assert tokens[0, : lengths[0]].tolist() == [key for key, _ in groupby(classes[best].tolist())]


def test_lookahead_weighs_the_next_token_and_drops_repeats(device):
    probabilities = [[1, 0, 0], [0.3, 0.3, 0.4], [0, 1, 0], [0, 1, 0], [1, 0, 0]]
    links = torch.eye(5).roll(1, 1)
    links[0] = torch.tensor([0, 0.6, 0.4, 0, 0])
    given = torch.tensor(probabilities).log().to(device), links.log().to(device)
    tokens, length = coco_loss.dag_decode(*given)
    assert (tokens.tolist(), length.item()) == ([0, 1, 0, -1, -1], 3)


@pytest.mark.parametrize(("frames", "tokens"), SIZES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_sizes(device, frames, tokens, dtype):
    problem = dag_problem(frames, tokens, 40, scale=3).map_floats(lambda x: x.to(dtype))
    check_all_three(problem, device, from_logits=True)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_exact_ties(device, dtype):
    problem = dag_problem([50, 37], [34, 6], 3)
    check_all_three(problem.map_floats(lambda x: -x.abs().round().to(dtype)), device)


def test_equal_paths_go_to_the_earliest_frames_and_the_shortest(device):
    log_probs, links = torch.eye(20, device=device).log(), torch.zeros(20, 20, device=device)
    flat = coco_loss.dag_align(torch.zeros_like(log_probs), links, torch.tensor([5, 5, 5, 5]))
    assert (flat.labels >= 0).nonzero().flatten().tolist() == [0, 1, 2, 19]
    assert coco_loss.dag_decode(log_probs, links)[0].tolist() == list(range(20))
    assert coco_loss.dag_decode(log_probs, links, method="viterbi")[0][:3].tolist() == [0, 19, -1]


def test_layouts_and_a_projection(device, monkeypatch):
    monkeypatch.setattr("coco_loss._core.chunks.CHUNK_BYTES", 200)
    problem = dag_problem([21, 9], [5, 3])
    strided = problem.but(links=problem.links.mT.contiguous().mT.requires_grad_())
    check_all_three(strided.but(scores=problem.scores.transpose(0, 1)), device, batch_first=True)
    check_all_three(with_projection(problem), device)


@pytest.mark.parametrize("mask", [-inf, -1e9])
def test_masks_and_garbage(device, mask):
    problem = dag_problem([40, 35, 20, 20], [9, 3, 4, 4])
    frames = torch.arange(40)
    problem.links[:2, frames - frames[:, None] > 6] = mask  # too short for the second's target
    problem.links[2, :, 19] = mask
    problem.scores[19, 3] = -inf
    problem.scores[problem.padded_frames()] = nan
    problem.links[~problem.read_links()] = nan
    score, *lengths = check_all_three(problem, device, from_logits=True)
    assert (score > -inf).tolist() == [True, False, False, False]
    assert all((length > 0).tolist() == [True, True, False, False] for length in lengths)


@pytest.mark.parametrize("value", [nan, inf])
def test_nan_leaves_its_sequence_without_a_path(device, value):
    problem = dag_problem([20] * 4, [4] * 4)
    problem.scores[5, 0, 2] = problem.links[1, 0, 18] = problem.links[2, 17, 18] = value
    problem.links[2, 0, 19] = 100  # so lookahead never sees frame 17
    score, ahead, viterbi = check_all_three(problem, device, from_logits=True)
    assert score.isnan().tolist() == (viterbi == 0).tolist() == [True, True, True, False]
    assert (ahead == 0).tolist() == [True, True, False, False]


def test_the_best_path_is_one_of_those_that_the_loss_sums(device):
    problem = dag_problem([30, 20], [6, 5], scale=300).to(device)
    loss = run("dag_loss", problem, reduction="none", from_logits=True)[0]
    assert_close(run("dag_align", problem, from_logits=True)[2], -loss)


def test_glancing_reveals_frames_of_the_path(device):
    problem = dag_problem([30, 20], [8, 6]).to(device)
    alignment = coco_loss.dag_align(*problem.arguments())
    shown = coco_loss.glance_mask(alignment.labels + 1, alignment, 0.5)
    assert shown.sum(1).tolist() == [4, 3]
    assert (alignment.target_index[shown] >= 0).all()


def test_bad_options_are_refused():
    problem = dag_problem([5], [3])
    with pytest.raises(ValueError, match=r"method must be one of .* not 'greedy'"):
        decode(problem, method="greedy")
    with pytest.raises(ValueError, match=r"length_penalty must be in \[-10, 10\], not nan"):
        decode(problem, method="viterbi", length_penalty=nan)
    with pytest.raises(ValueError, match="input_lengths: sequence 0 has length 6"):
        decode(problem.but(input_lengths=torch.tensor([6])))
