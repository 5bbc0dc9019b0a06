"""The synthetic study of Zhang et al. 2022: which loss copes with which word-order variety."""
