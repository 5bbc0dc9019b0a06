"""The modules give what their functions give."""

import pickle

import pytest
import torch

import coco_loss
from tests.helpers.checks import assert_close, assert_identical, evaluate, run
from tests.helpers.problems import ragged_problem, with_projection, with_wildcards

SHARED = {"reduction": "sum", "zero_infinity": True, "from_logits": True, "label_smoothing": 0.1}
MODULES = {
    "ctc_loss": (coco_loss.CTCLoss, {"blank": 2, "merge_repeats": False, "wildcard": 9}),
    "coco_loss": (coco_loss.CoCOLoss, {"blank": 2, "ctc_weight": 0.4}),
    "axe_loss": (coco_loss.AXELoss, {"blank": 2, "delta": 0.5}),
    "oaxe_loss": (coco_loss.OAXELoss, {"min_prob": 0.3}),
    "modified_oaxe_loss": (coco_loss.ModifiedOAXELoss, {}),
}


@pytest.mark.parametrize("name", MODULES)
def test_defaults(name):
    module = MODULES[name][0]()
    assert isinstance(module, torch.nn.Module) and not module.state_dict()
    problem = ragged_problem()
    for form in (problem, with_projection(problem), problem.but(input_lengths=None)):
        assert_identical(evaluate(module, form), run(name, form))
    assert_identical(module(problem.scores, problem.targets), run(name, form)[0])


@pytest.mark.parametrize("name", MODULES)
def test_options_are_passed_on_and_survive_pickling(name):
    module_class, own = MODULES[name]
    options = {**SHARED, **own, "batch_first": True}
    module = pickle.loads(pickle.dumps(module_class(**options)))
    problem = ragged_problem(blank=2)
    problem.input_lengths[1] = 0
    problem = problem.but(scores=problem.scores.transpose(0, 1))
    assert_identical(evaluate(module, problem), run(name, problem, **options))


@pytest.mark.parametrize("arguments", [(), (2,), (2, "none", True)])
def test_ctc_module_takes_torchs_positional_arguments(arguments):
    problem = ragged_problem(blank=2 if arguments else 0, dtype=torch.float64)
    ours, torchs = coco_loss.CTCLoss(*arguments), torch.nn.CTCLoss(*arguments)
    assert_close(ours(*problem.arguments()), torchs(*problem.arguments()))
    for attribute in ("blank", "reduction", "zero_infinity"):
        assert getattr(ours, attribute) == getattr(torchs, attribute)


def test_a_ctc_module_pickled_without_the_newer_options_gets_them():
    old = coco_loss.CTCLoss(reduction="sum")
    del old.merge_repeats, old.wildcard
    old._option_names = tuple(name for name in old._option_names if hasattr(old, name))
    module, problem = pickle.loads(pickle.dumps(old)), ragged_problem()
    assert_identical(evaluate(module, problem), run("ctc_loss", problem, reduction="sum"))
    assert module.merge_repeats is True and module.wildcard is None
    options = {"merge_repeats": False, "wildcard": 7}
    vars(module).update(options)
    problem = with_wildcards(problem, 7)
    assert_identical(
        evaluate(module, problem), run("ctc_loss", problem, reduction="sum", **options)
    )


def test_oaxe_module_takes_a_mask():
    problem = ragged_problem(frames=5, tokens=5)
    mask = problem.targets > 2
    actual = evaluate(coco_loss.OAXELoss(), problem, mask=mask)
    assert_identical(actual, run("oaxe_loss", problem, mask=mask))


@pytest.mark.parametrize("path", ["modules.CoCOLoss", "modules.OAXELoss", "alignment.Alignment"])
def test_the_names_in_the_first_releases_pickles_are_found(path):
    module, name = path.split(".")
    assert pickle.loads(f"ccoco_loss.{module}\n{name}\n.".encode()) is getattr(coco_loss, name)
