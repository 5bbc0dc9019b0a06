"""OpenFst's text format.

A line is an arc, `source destination input [output] [cost]`, or a final state, `state [cost]`. The
first line's state starts.
"""

import math
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any
from urllib.parse import quote, unquote

EPSILON = "<eps>"
_RESERVED = re.compile(r"[%\s]|^<(?=eps>$)")
_FIELD = re.compile(r"[^ \t]+")
_LINE_BREAK = re.compile(r"\r\n|\r|\n")

Symbols = Mapping[Any, int]
Line = tuple[int, list[str]]


def as_symbol(word: str) -> str:
    """The format has no quoting, so what it would misread is percent-encoded."""
    return _RESERVED.sub(lambda match: quote(match[0]), word)


def read_openfst(
    text: str, symbols: Symbols, acceptor: bool | None
) -> tuple[list[tuple[int, int, int]], list[float], list[int], list[int]]:
    """The arcs, their log-weights, the final nodes, and each listed arc's line."""
    if not isinstance(text, str):
        raise TypeError(f"from_openfst: text must be a string, not {type(text).__name__}")
    if not isinstance(symbols, Mapping):
        raise TypeError(f"from_openfst: symbols must map words to classes, not be {symbols!r}")
    lines = [
        (number, fields)
        for number, line in enumerate(_LINE_BREAK.split(text.removeprefix("\ufeff")), 1)
        if (fields := _FIELD.findall(line))
    ]
    _check_only_one(lines)
    if acceptor is None:
        acceptor = _is_acceptor(lines)
    arcs, log_weights = [], []
    finals: dict[int, float] = {}
    start = None
    for number, fields in lines:
        try:
            source = _state(fields[0])
            start = source if start is None else start
            renamed = {0: start, start: 0}
            if len(fields) <= 2:
                finals[renamed.get(source, source)] = _log_weight(fields[1:])
                continue
            if not 0 <= (spare := len(fields) - (3 if acceptor else 4)) <= 1:
                kind = "an acceptor has 3 or 4" if acceptor else "a transducer has 4 or 5"
                raise ValueError(f"it has {len(fields)} fields, and an arc of {kind}")
            destination = _state(fields[1])
            label = _label(fields[2], symbols)
            arcs.append((renamed.get(source, source), renamed.get(destination, destination), label))
            log_weights.append(_log_weight(fields[-1:] if spare else []))
        except ValueError as error:
            raise ValueError(f"from_openfst: line {number}: {error}") from None

    plain = [node for node, weight in finals.items() if weight == 0]
    weighted = {node: weight for node, weight in finals.items() if -math.inf < weight != 0}
    numbers = [number for number, fields in lines if len(fields) > 2]
    if not weighted:
        return arcs, log_weights, plain, numbers
    end = 1 + max([*finals, *(max(arc[:2]) for arc in arcs)])
    arcs += [(node, end, -1) for node in weighted]
    return arcs, [*log_weights, *weighted.values()], [*plain, end], numbers


def _check_only_one(lines: list[Line]) -> None:
    """`coco_loss.reorder` closes each lattice of a file with its final state and a blank line."""
    start = lines[0][1][0] if lines else None
    is_spaced = all(after[0] > before[0] + 1 for before, after in pairwise(lines))
    for (before, closing), (number, fields) in pairwise(lines):
        follows_a_gap = len(closing) <= 2 and number > before + 1 and fields[0] == start
        if follows_a_gap and not (is_spaced and len(lines) > 2):
            raise ValueError(
                f"from_openfst: line {number} starts a second graph: split the text at blank lines"
            )


def _is_acceptor(lines: list[Line]) -> bool:
    """Only an arc of four fields can be either."""
    for _, fields in lines:
        if len(fields) in (3, 5):
            return len(fields) == 3
    arcs = [(number, fields[2], fields[3]) for number, fields in lines if len(fields) == 4]
    if all(label == last for _, label, last in arcs):
        return False
    if all(label.isdecimal() and last.isdecimal() for _, label, last in arcs):
        raise ValueError(
            f"from_openfst: line {arcs[0][0]}: the fourth field may be a cost or an output label: "
            "pass acceptor=True or acceptor=False"
        )
    # An output word may be a whole number, but one bad cost among fractions is a fault to report.
    numbers = [last for _, label, last in arcs if _is_number(last) and last != label]
    fractions = [number for number in numbers if not number.isdecimal()]
    return len(numbers) == len(arcs) or (bool(fractions) and 2 * len(numbers) >= len(arcs))


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _state(field: str) -> int:
    if not (field.isascii() and field.isdecimal() and len(field) < 19):
        raise ValueError(f"{field!r} is not the number of a state")
    return int(field)


def _log_weight(cost: list[str]) -> float:
    if not cost:
        return 0.0
    if not (_is_number(cost[0]) and float(cost[0]) > -math.inf):
        raise ValueError(f"{cost[0]!r} is not a cost")
    return 0 - float(cost[0])


def _label(field: str, symbols: Symbols) -> int:
    if field == EPSILON:
        return -1
    if "%" in field and as_symbol(word := unquote(field)) == field and word in symbols:
        return symbols[word]
    if field in symbols:
        return symbols[field]
    if field == "0":  # printed without a symbol table
        return -1
    if field.isdecimal() and int(field) in symbols:
        return symbols[int(field)]
    raise ValueError(f"{field!r} is not in symbols")
