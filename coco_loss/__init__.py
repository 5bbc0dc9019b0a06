"""Fast alignment losses for PyTorch: CTC, AXE, OAXE, modified OAXE and CoCO."""

from . import reference
from ._arguments import Projection
from ._memory import empty_cache
from .alignment import Alignment, ctc_align, ctc_greedy_decode, modified_oaxe_align, oaxe_align
from .assignment import linear_assignment
from .glancing import glance_mask
from .losses import axe_loss, coco_loss, coco_terms, ctc_loss, modified_oaxe_loss, oaxe_loss
from .modules import AXELoss, CoCOLoss, CTCLoss, ModifiedOAXELoss, OAXELoss

__version__ = "0.1.0"

__all__ = [
    "AXELoss",
    "Alignment",
    "CTCLoss",
    "CoCOLoss",
    "ModifiedOAXELoss",
    "OAXELoss",
    "Projection",
    "axe_loss",
    "coco_loss",
    "coco_terms",
    "ctc_align",
    "ctc_greedy_decode",
    "ctc_loss",
    "empty_cache",
    "glance_mask",
    "linear_assignment",
    "modified_oaxe_align",
    "modified_oaxe_loss",
    "oaxe_align",
    "oaxe_loss",
    "reference",
]
