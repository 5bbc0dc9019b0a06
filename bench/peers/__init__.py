"""What a user would run without coco_loss, written to be as fast as those libraries allow.

Nothing here imports coco_loss. The losses and aligners take what `F.ctc_loss` takes:
log-probabilities (T, B, V), padded targets (B, S) and two length tensors, with the blank at 0.
Losses are reduced like its "mean". Every sequence must have an alignment of finite cost.

    from bench.peers.matching import coco_loss    # torch + scipy
"""
