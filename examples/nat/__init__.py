"""The non-autoregressive transformer and the training loop that the examples share."""
