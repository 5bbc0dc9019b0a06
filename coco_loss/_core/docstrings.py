"""The text that docstrings share, so that `help()` is complete and each sentence is written once.

A docstring's "Args:" needs to list only the arguments that are its own, or that mean something else
there. `complete` adds the others, in the signature's order.
"""

import inspect
import re
import textwrap
from typing import Any

_ARGUMENTS = {
    "log_probs": "The scores of T frames, B sequences and V classes: (T, B, V), (B, T, V) with "
    "`batch_first`, (T, V) for one sequence, or a `Projection`. Any float dtype and any strides.",
    "targets": "Labels: padded (B, S), concatenated, or a list of rows. (S,) for one sequence.",
    "input_lengths": "(B,), each sequence's frames. `None` means all T.",
    "target_lengths": "(B,), each target's tokens. `None` means each row up to its negative "
    "padding, such as -100. Padding with an ordinary class needs the lengths.",
    "blank": "The blank's class. No target may hold it.",
    "reduction": '"none"; "sum"; "mean", each loss over its target\'s length and then the batch '
    'mean; or "token_mean", the sum over the number of target tokens.',
    "zero_infinity": "A sequence that has no alignment costs 0 instead of `inf`. Its gradient is 0 "
    "either way.",
    "merge_repeats": "With `False`, each token takes exactly one frame, and equal neighbours need "
    "no blank between them.",
    "wildcard": "A label of V or more that targets may hold, for frames of unknown content. "
    "It has probability 1 on every frame, so a loss can be negative.",
    "links": "(B, T, T) in either layout, or (T, T). `links[b, i, j]` is the log-probability of "
    "going from frame i to frame j. It is used as given, even with `from_logits`, and is read only "
    "where i < j < the sequence's length.",
    "graphs": "A list of B `TargetGraph`, their `TargetGraph.batch`, or one for one sequence.",
    "blank_penalty": "Taken off the blank's score on every frame, so more gives longer output.",
    "batch_first": "The scores are (B, T, V). Results start with B either way.",
    "from_logits": "The scores are raw logits, and the log-softmax is fused in, which is much "
    "faster. Otherwise they are used as given.",
    "label_smoothing": "Mixes in this share of each frame's mean -log p over its unmasked classes.",
}
_LOSS = 'A scalar, or (B,) with `reduction="none"`: float32, or float64 for float64 scores.'
_ARGS = re.compile(r"^Args:\n((?: {4}.*\n)+)\n?", re.MULTILINE)
_ENTRY = re.compile(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)
_AFTER_ARGS = re.compile(r"^(?:Returns|Raises|Example):$", re.MULTILINE)


def _text_of(public: Any) -> str:
    return inspect.cleandoc(public.__doc__) + "\n"


def _own_arguments(public: Any) -> dict[str, str]:
    listed = _ARGS.search(_text_of(public))
    entries = _ENTRY.findall(listed[1] if listed else "")
    return {name: " ".join(text.split()) for name, text in entries}


def _entry(name: str, text: str) -> str:
    return textwrap.fill(f"{name}: {text}", 88, initial_indent=" " * 4, subsequent_indent=" " * 8)


def complete(public: Any) -> None:
    """A module's options mean what they do for its function."""
    if public.__doc__ is None:  # as under python -OO
        return
    meanings = _ARGUMENTS | _own_arguments(getattr(public, "_function", public))
    meanings |= _own_arguments(public)
    text = _ARGS.sub("", _text_of(public)).replace("{loss}", _LOSS)
    names = inspect.signature(public).parameters
    entries = [_entry(name, meanings[name]) for name in names if name in meanings]
    later = _AFTER_ARGS.search(text)
    if entries and later:
        text = "\n".join([f"{text[: later.start()]}Args:", *entries, "", text[later.start() :]])
    public.__doc__ = text
    for field in meanings.keys() & getattr(public, "_fields", ()):
        getattr(public, field).__doc__ = meanings[field]
