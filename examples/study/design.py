"""What the study varies, and the scales it runs at."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from examples.nat.model import Architecture
from examples.nat.training import Schedule
from examples.study.grammar import PAPER_WORDS, SMALL_WORDS, Variety


class Panel(NamedTuple):
    title: str
    axis: str
    points: dict[str, Variety]  # by tick label


PANELS = (
    Panel(
        "Long-range order",
        "P(subject first)",
        {"1": Variety(), "3/4": Variety(subject_first=0.75), "1/2": Variety(subject_first=0.5)},
    ),
    Panel(
        "Short-range order",
        "P(V NP RB), the rest split evenly",
        {
            "1": Variety(),
            "2/3": Variety(adverbs_last=2 / 3, adverbs_between=1 / 6),
            "1/3": Variety(adverbs_last=1 / 3, adverbs_between=1 / 3),
        },
    ),
    Panel(
        "Optional words",
        "P(determiner added or dropped)",
        {"0": Variety(), "1/4": Variety(determiner_flip=0.25), "1/2": Variety(determiner_flip=0.5)},
    ),
)

# The panels share their first point, which is trained once.
VARIETIES = tuple(dict.fromkeys(point for panel in PANELS for point in panel.points.values()))


class System(NamedTuple):
    first_half: str  # the loss of the first half of training
    frames_per_token: int | None  # None is the gold length


# By the loss of the second half.
SYSTEMS = {
    "XE": System("XE", None),
    "AXE": System("AXE", None),
    "OAXE": System("XE", None),
    "CTC": System("CTC", 2),
    "CoCO": System("CTC", 2),
    "NMLA": System("CTC", 2),
    "DAG": System("DAG", 4),
    "Graph": System("Graph", 2),
}


def applies(loss: str, variety: Variety) -> bool:
    """The graph holds the two places of the subject, and no other kind of variety."""
    return loss != "Graph" or variety == Variety(subject_first=variety.subject_first)


@dataclass(frozen=True)
class Preset:
    words: dict[str, int]
    train_pairs: int
    test_pairs: int
    architecture: Architecture
    schedule: Schedule
    seeds: int


SMALL = Preset(
    words=SMALL_WORDS,
    train_pairs=50_000,
    test_pairs=2_000,
    architecture=Architecture(width=64, layers=2, heads=4, feedforward=128),
    schedule=Schedule(steps=2_000, batch_tokens=256, learning_rate=3e-3),
    seeds=3,
)

PRESETS = {
    "quick": Preset(
        words={"N": 20, "V": 20, "JJ": 10, "RB": 10, "DT": 3},
        train_pairs=4_000,
        test_pairs=200,
        architecture=Architecture(width=32, layers=1, heads=4, feedforward=64),
        schedule=Schedule(steps=300, batch_tokens=256, learning_rate=1e-2),
        seeds=1,
    ),
    "short": replace(SMALL, schedule=replace(SMALL.schedule, steps=1_000), seeds=2),
    "small": SMALL,
    "paper": Preset(
        words=PAPER_WORDS,
        train_pairs=300_000,
        test_pairs=5_000,
        architecture=Architecture(width=512, layers=6, heads=8, feedforward=2048, dropout=0.1),
        schedule=Schedule(steps=100_000, batch_tokens=16_000, learning_rate=5e-4, bfloat16=True),
        seeds=3,
    ),
}
