"""Shapes and call forms that no kernel was tuned to, for finding the worst ratios."""

from dataclasses import replace
from itertools import cycle

from bench.cases import CALLS, DTYPES, LAYOUTS, LOGIT_KINDS, Case, parse_shape

SOLVERS = ("ctc", "coco", "oaxe", "axe", "ctc-align")
OTHER_FAMILIES = ("nmla", "dag", "dag-align", "dag-lookahead", "graph-chain", "graph-lattice")
SHAPES = {
    "1x4x1x5": (*SOLVERS, "greedy-decode", "glance-mask"),
    "1x50x20x1001": (*SOLVERS, "modified-oaxe-align"),
    "1x200x60x50257": (*SOLVERS, "gather"),
    "2048x4x1x29": (*SOLVERS, "greedy-decode"),
    "333x17x5x257": (*SOLVERS, "ctc-smoothed", "oaxe-mask", "gather"),
    "64x40x40x503": (*SOLVERS, "oaxe-mask"),
    "16x300x100x3": SOLVERS,
    "3x1500x400x29": SOLVERS,
    "1x20000x5x31": (*SOLVERS, "modified-oaxe", "greedy-decode"),
    "2x5000x1x131": SOLVERS,
    "1x1200x1000x4099": SOLVERS,
    "1x7x3x11": (*OTHER_FAMILIES, "ctc-unmerged", "dag-viterbi", "detr-matcher"),
    "300x13x5x301": OTHER_FAMILIES,
    "5x90x31x20011": OTHER_FAMILIES,
    "2x700x90x53": (*OTHER_FAMILIES, "ctc-unmerged"),
    # scipy takes minutes to match this many tokens.
    "1x6000x5000x67": ("ctc", "ctc-align"),
}
MATRICES = (
    *("1x3x3", "4096x4x4", "1024x12x12", "1x64x64", "256x47x47", "1x1000x1000"),
    *("256x9x17", "128x60x70", "32x200x50", "16x5x4096", "1x500x2000"),
)

# One shape bound by the vocabulary passes and one by the solver take every call form.
VARIED_SHAPES = ("13x61x23x8191", "9x301x67x37")
VARIED_JOBS = ("ctc", "coco")


def _variations(case: Case) -> list[Case]:
    return [
        *(replace(case, dtype=dtype) for dtype in DTYPES),
        *(replace(case, layout=layout) for layout in LAYOUTS),
        *(replace(case, call=call) for call in CALLS),
        replace(case, backward=False),
    ]


def sweep_cases() -> list[Case]:
    cases = []
    for offset, (name, jobs) in enumerate(SHAPES.items()):
        # Each job meets each kind of logits, though not on every shape.
        for index, job in enumerate(jobs, offset):
            cases.append(Case(job, name, parse_shape(name), LOGIT_KINDS[index % len(LOGIT_KINDS)]))
    for name in MATRICES:
        cases += [Case("assignment", name, parse_shape(name), kind) for kind in LOGIT_KINDS]
        cases.append(Case("assignment", name, parse_shape(name), dtype="float64"))
    kinds = cycle(LOGIT_KINDS)
    for name in VARIED_SHAPES:
        for job in VARIED_JOBS:
            cases += _variations(Case(job, name, parse_shape(name), next(kinds)))
    return cases
