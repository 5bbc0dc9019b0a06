"""The systems that are compared, as options of the translator's `train`."""

from typing import NamedTuple

MODEL = "--width 96 --batch-tokens 256 --learning-rate 0.003"
NGRAM_ORDER = 4
WARM_UP_SHARE = 0.75

# Trained under CTC once, for all the systems that start from them.
WARM_UPS = {"ctc": "", "layerwise": "--layerwise --glance 0.5"}


class System(NamedTuple):
    title: str
    warm_up: str | None
    options: str  # {switch} is the warm-up's length; {balance} makes CoCO's terms equal there
    baseline: str | None = "ctc"


COCO = "--loss coco --loss-after {switch}"

SYSTEMS = {
    "ctc": System("CTC", "ctc", "", baseline=None),
    "coco": System("CoCO, weight 0.1", "ctc", COCO),
    "coco-balanced": System("CoCO, balanced", "ctc", COCO + " --ctc-weight {balance}"),
    "nmla": System("NMLA + CTC", "ctc", "--loss nmla --loss-after {switch}"),
    "lattice-late": System("Lattice, after CTC", "ctc", "--loss lattice --loss-after {switch}"),
    "lattice": System("Lattice, from the start", None, "--loss lattice"),
    "dag": System("DAG", None, "--loss dag --frames-per-token 4"),
    "layerwise": System("Layer-wise and glancing, CTC", "layerwise", ""),
    "layerwise-coco": System(
        "Layer-wise and glancing, CoCO", "layerwise", COCO + " --coco-first-layer", "layerwise"
    ),
}
