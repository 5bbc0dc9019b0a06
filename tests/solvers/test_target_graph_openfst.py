"""`TargetGraph.from_openfst`."""

from math import inf

import pytest

from coco_loss import TargetGraph
from tests.helpers.graphs import spellings

SYMBOLS = {"<eps>": 0, "a": 1, "b": 2, "7": 3, "50%": 4, "\u3000": 5}
ACCEPTOR = "2\t0\ta\t0.5\n2\t1\t<eps>\n0\t1\tb\n0\t0.25\n1\n"
TRANSDUCER = "2\t0\ta\tx\t0.5\n2\t1\t<eps>\ty\n0\t1\tb\t<eps>\n0\t0.25\n1\n"
SPELT = {(1,): [-0.75], (1, 2): [-0.5], (): [0]}


def read(text, **options):
    graph = TargetGraph.from_openfst(text, SYMBOLS, **options)
    return {labels: each.tolist() for labels, each in spellings(graph, 9).items()}


@pytest.mark.parametrize("text", [ACCEPTOR, TRANSDUCER])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r").rstrip(),
        lambda text: "\n " + text.replace("\t", "  ").replace("\n", " \n\n"),
    ],
)
def test_any_start_final_weights_and_ways_of_saving(text, saved):
    assert read(saved(text)) == SPELT


def test_arcs_keep_their_order():
    graph = TargetGraph.from_openfst(ACCEPTOR, SYMBOLS)
    assert graph.arcs == [(0, 2, 1), (0, 1, -1), (2, 1, 2), (2, 3, -1)]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("0 1 a 2\n1", {}, {(1,): [-2]}),
        ("0 1 a 2\n1", {"acceptor": False}, {(1,): [0]}),
        ("0 1 a b\n1", {}, {(1,): [0]}),
        ("0 1 a b\n1 2 b 7\n2", {}, {(1, 2): [0]}),
        ("0 1 7 7\n1 2 0 0\n2", {}, {(3,): [0]}),
        ("0 1 7 2\n1", {"acceptor": True}, {(3,): [-2]}),
        ("0 1 a Infinity\n1\n0 Infinity", {}, {(1,): [-inf]}),
        ("0 1 50%\n1 2 50%25\n2 3 \u3000\n3", {}, {(4, 4, 5): [0]}),
        ("0\n\n", {}, {(): [0]}),
        ("", {}, {}),
    ],
)
def test_what_a_line_means(text, options, expected):
    assert read(text, **options) == expected


def test_numbered_labels_may_be_looked_up_as_integers():
    assert TargetGraph.from_openfst("0 1 5\n1 2 0\n2", {5: 9, 0: 0}).arcs == [(0, 1, 9), (1, 2, -1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1 a\n\n1 2 c\n2", "line 3: 'c' is not in symbols"),
        ("0 1 a\n1 x b", "line 2: 'x' is not the number of a state"),
        ("0 1 a\n-1", "line 2: '-1' is not the number of a state"),
        ("0 1 a 0.5\n1 2 b 0,5\n2", "line 2: '0,5' is not a cost"),
        ("0 1 a a nan", "line 1: 'nan' is not a cost"),
        ("0 1 a\n1 -Infinity", "line 2: '-Infinity' is not a cost"),
        ("0 1 a\n1 2 b b 1", "line 2: it has 5 fields, and an arc of an acceptor has 3 or 4"),
        ("0 1 7 2\n1", "line 1: .* pass acceptor="),
        ("0 1 a\n1\n\n0 1 b\n1\n\n", "line 4 starts a second graph"),
        ("0\n\n0 1 b\n1\n\n", "line 3 starts a second graph"),
        ("0 1 a\n\n1 2 <eps>\n2 2 <eps>\n2", "line 4: .* cycle of empty arcs"),
    ],
)
def test_a_fault_names_its_line(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)
