"""Aligns a corpus for `coco_loss.reorder`, and measures it."""
