"""Benchmarks of coco_loss beside its peers. Run `python -m bench --help`."""
