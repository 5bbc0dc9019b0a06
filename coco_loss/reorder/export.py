"""Write a word lattice as Moses PLF, OpenFst text or Graphviz."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

from .._core.openfst import as_symbol
from .lattice import Arc

# Moses cuts a word into factors at "|" even inside quotes; its own tokeniser writes this entity.
_PLF_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "|": "&#124;", "\n": "&#10;"})
# Moses stops reading at the empty lattice "()", and its lattice decoder throws at an *EPS* arc
# unless the phrase table is the legacy binary one. An ordinary word keeps the line's place.
_PLF_NO_WORDS = "*EMPTY*"
# Graphviz decodes entities and backslash sequences inside quoted labels.
_DOT_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def to_plf(words: Sequence[str], arcs: Sequence[Arc]) -> str:
    """One line: for each node, its (word, probability, distance to the next node) arcs."""
    if not arcs:
        return f"((('{_PLF_NO_WORDS}',1,1),),)\n"
    labels = [_plf_word(word) for word in words]
    nodes = (
        "".join(
            f"('{labels[arc.word]}',{math.exp(-arc.cost):.6g},{arc.target - arc.source}),"
            for arc in leaving
        )
        for _, leaving in groupby(arcs, key=lambda arc: arc.source)
    )
    return "(" + "".join(f"({node})," for node in nodes) + ")\n"


def to_fst(words: Sequence[str], arcs: Sequence[Arc]) -> str:
    """An identity transducer with tropical weights, closed by a blank line."""
    labels = [as_symbol(word) for word in words]
    lines = (
        f"{source}\t{target}\t{labels[word]}\t{labels[word]}\t{cost:.6g}\n"
        for source, target, word, cost in arcs
    )
    return f"{''.join(lines)}{_final_node(arcs)}\n\n"


def fst_symbol_table(words: Iterable[str]) -> str:
    symbols = ["<eps>", *sorted(set(map(as_symbol, words)))]
    return "".join(f"{symbol}\t{number}\n" for number, symbol in enumerate(symbols))


def to_dot(words: Sequence[str], arcs: Sequence[Arc]) -> str:
    labels = [word.translate(_DOT_ESCAPES) for word in words]
    edges = (f'  {arc.source} -> {arc.target} [label="{labels[arc.word]}"];\n' for arc in arcs)
    return (
        "digraph {\n  rankdir=LR;\n  node [shape=circle];\n"
        f"  {_final_node(arcs)} [shape=doublecircle];\n{''.join(edges)}}}\n"
    )


def _plf_word(word: str) -> str:
    return f"&#42;{word[1:]}" if word in ("*EPS*", _PLF_NO_WORDS) else word.translate(_PLF_ESCAPES)


def _final_node(arcs: Sequence[Arc]) -> int:
    return arcs[-1].target if arcs else 0
