"""Plain definitions of the losses, aligners and solvers: for reading and for checking the kernels.

Each function has the name and signature of its public namesake. They work one sequence at a time,
in float64 on the CPU, and trust their arguments. Where several answers are equally good they may
choose another one than the kernels do.
"""

from .assignment import linear_assignment
from .axe import axe_loss
from .beam import ctc_beam_decode
from .coco import coco_loss, coco_terms
from .ctc import ctc_align, ctc_loss, ctc_token_spans
from .ctc_graph import ctc_graph_align, ctc_graph_loss
from .dag import dag_align, dag_decode, dag_loss
from .decoding import ctc_greedy_decode, glance_counts
from .gathering import gather_log_probs
from .modified_oaxe import modified_oaxe_align, modified_oaxe_loss
from .ngram import NgramModel
from .nmla import nmla_loss
from .oaxe import oaxe_align, oaxe_loss

__all__ = [
    "NgramModel",
    "axe_loss",
    "coco_loss",
    "coco_terms",
    "ctc_align",
    "ctc_beam_decode",
    "ctc_graph_align",
    "ctc_graph_loss",
    "ctc_greedy_decode",
    "ctc_loss",
    "ctc_token_spans",
    "dag_align",
    "dag_decode",
    "dag_loss",
    "gather_log_probs",
    "glance_counts",
    "linear_assignment",
    "modified_oaxe_align",
    "modified_oaxe_loss",
    "nmla_loss",
    "oaxe_align",
    "oaxe_loss",
]
