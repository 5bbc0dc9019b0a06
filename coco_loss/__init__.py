"""Fast alignment losses for PyTorch: CTC, AXE, OAXE, modified OAXE and CoCO."""

from . import reference
from ._core import docstrings as _docstrings
from ._core.memory import empty_cache
from ._core.scores import Projection
from .alignment import Alignment, Spans
from .assignment import linear_assignment
from .axe import AXELoss, axe_loss
from .beam import Hypotheses, ctc_beam_decode
from .coco import CoCOLoss, coco_loss, coco_terms
from .ctc import CTCLoss, ctc_align, ctc_loss, ctc_token_spans
from .ctc_graph import CTCGraphLoss, ctc_graph_align, ctc_graph_loss
from .dag import DAGLoss, dag_align, dag_decode, dag_loss
from .decoding import ctc_greedy_decode
from .detection import DetrMatcher
from .gathering import gather_log_probs
from .glancing import glance_mask
from .huggingface import huggingface_ctc_loss
from .ngram import NgramModel
from .nmla import NMLALoss, nmla_loss
from .oaxe import (
    ModifiedOAXELoss,
    OAXELoss,
    modified_oaxe_align,
    modified_oaxe_loss,
    oaxe_align,
    oaxe_loss,
)
from .target_graph import GraphBatch, TargetGraph

__version__ = "0.1.0"

__all__ = [
    "AXELoss",
    "Alignment",
    "CTCGraphLoss",
    "CTCLoss",
    "CoCOLoss",
    "DAGLoss",
    "DetrMatcher",
    "GraphBatch",
    "Hypotheses",
    "ModifiedOAXELoss",
    "NMLALoss",
    "NgramModel",
    "OAXELoss",
    "Projection",
    "Spans",
    "TargetGraph",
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
    "empty_cache",
    "gather_log_probs",
    "glance_mask",
    "huggingface_ctc_loss",
    "linear_assignment",
    "modified_oaxe_align",
    "modified_oaxe_loss",
    "nmla_loss",
    "oaxe_align",
    "oaxe_loss",
    "reference",
]

for _name in set(__all__) - {"reference"}:
    _docstrings.complete(globals()[_name])
