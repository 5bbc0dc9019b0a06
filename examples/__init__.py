"""Programs that train models with coco_loss, through its public API only."""
