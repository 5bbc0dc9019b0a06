"""The operators under `torch.ops.coco_loss`, which anybody can call with anything.

A state has gaps that nothing writes or reads. Deterministic mode fills them, so states compare.
"""

from functools import cache
from math import inf, nan

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from tests.helpers.checks import as_tuple, assert_identical
from tests.helpers.hostile import HOSTILE_INTS, hostile_tensors, share_of_cases, views
from tests.helpers.problems import FLOAT_DTYPES, normal, ragged_problem
from tests.helpers.strategies import seeds
from tests.helpers.workloads import WORKLOADS

NAMESPACE = "coco_loss"
DTYPES = (*FLOAT_DTYPES, torch.int64, torch.int32, torch.uint8, torch.bool, torch.complex64)
WORDS = ("", "none", "sum", "mean", "token_mean")
LABELS = ("targets", "classes", "mask", "circuits", "log_weights")
# What the public functions call some of the operators' parameters.
PUBLIC_NAMES = ("Projection", "graphs", "alignment")


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        if operator.namespace == NAMESPACE:
            self.calls.append((operator, arguments))
        return operator(*arguments, **(options or {}))


def small_problem(device):
    return ragged_problem(frames=6, batch=2, classes=5, tokens=3).to(device)


@cache
def recorded_calls(name, device):
    """The operators that a workload calls, each with its arguments."""
    with Recorder() as recorder:
        WORKLOADS[name](small_problem(device))
    return recorder.calls


def test_the_workloads_reach_every_operator():
    names = torch._C._dispatch_get_all_op_names()
    registered = {name for name in names if name.startswith(f"{NAMESPACE}::") and "." not in name}
    reached = {op.name() for name in WORKLOADS for op, _ in recorded_calls(name, "cpu")}
    assert reached == registered != set()


@pytest.mark.parametrize("name", WORKLOADS)
def test_operators_give_what_plain_calls_give(name, device):
    with Recorder() as recorder:
        actual = WORKLOADS[name](small_problem(device))
    assert recorder.calls
    assert_identical(actual, WORKLOADS[name](small_problem(device)))


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    "name",
    [
        "coco_terms",
        "masked oaxe",
        "unmerged loss",
        "unmerged path",
        "projected mean",
        "dag",
        "gathering",
        "graph loss",
        "graph path",
        "decoding",
        "glancing",
        "assignment",
        "boxes",
    ],
)
def test_opcheck(name, where, deterministic_mode):
    deterministic_mode()
    for operator, arguments in recorded_calls(name, where):
        differentiable = not operator.name().endswith("backward")
        arguments = [
            value.detach().requires_grad_(value.requires_grad and differentiable)
            if isinstance(value, torch.Tensor)
            else value
            for value in arguments
        ]
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


@st.composite
def spoilt_tensors(draw, tensor):
    """`tensor` with other values, strides, sizes or dtype."""
    flaw = draw(st.sampled_from(["values", "values", "values", "strides", "shape", "dtype"]))
    if flaw == "dtype":
        return tensor.real.to(draw(st.sampled_from(DTYPES)))
    if flaw == "shape" or tensor.dim() == 0:
        shape = [draw(st.sampled_from([size, size, 0, 1, size + 1])) for size in tensor.shape]
        return tensor.new_ones(draw(st.sampled_from([shape, shape, shape[1:], [*shape, 1]])))
    if flaw == "strides":
        return draw(views(tensor.dim()))(tensor)
    if tensor.is_floating_point():
        return draw(hostile_tensors(tensor.shape, tensor.dtype)).to(tensor.device)
    where = normal(*tensor.shape, seed=draw(seeds)) > draw(st.sampled_from([-3, 0, 1, 2]))
    value = torch.tensor(draw(st.sampled_from(HOSTILE_INTS))).to(tensor)
    return torch.where(where.to(tensor.device), value, tensor)


def replacements(parameter, value):
    """Values that the operator's schema lets through."""
    kind = str(parameter.real_type)
    optional = st.none() if kind.startswith("Optional") else st.nothing()
    if "Tensor" in kind:
        return optional | spoilt_tensors(
            torch.ones(2, dtype=torch.int64) if value is None else value
        )
    choices = {
        "List": [[False] * 3, [True] * 3, [False, True, False], [], [True] * 4],
        "ScalarType": DTYPES,
        "str": WORDS,
        "bool": (False, True),
        "float": (0.0, 1.0, 0.5, -1.0, 1e300, inf, nan),
        "int": HOSTILE_INTS,
    }
    key = next(key for key in choices if key.lower() in kind.lower())
    return optional | st.sampled_from(choices[key])


@pytest.mark.filterwarnings("ignore")
@share_of_cases(0.2)
@given(name=st.sampled_from(list(WORKLOADS)), data=st.data())
def test_hostile_arguments_give_a_result_or_a_clear_error(device, deterministic_mode, name, data):
    deterministic_mode()
    operator, arguments = data.draw(st.sampled_from(recorded_calls(name, device)))
    arguments, parameters = list(arguments), operator._schema.arguments
    for place in data.draw(st.lists(st.integers(0, len(arguments) - 1), min_size=1, max_size=2)):
        arguments[place] = data.draw(replacements(parameters[place], arguments[place]))
    for place, parameter in enumerate(parameters):
        # On a GPU a bad label or length would end the CUDA context.
        is_label = parameter.name in LABELS or parameter.name.endswith("lengths")
        if is_label and arguments[place] is not None:
            arguments[place] = arguments[place].cpu()
    with torch.no_grad():
        try:
            results = as_tuple(operator(*arguments))
        except (ValueError, TypeError) as error:
            words = [*PUBLIC_NAMES, *(parameter.name for parameter in parameters)]
            assert any(word in str(error) for word in words), error
        else:
            assert all(result.device == device for result in results)
            assert_identical(operator(*arguments), results)
