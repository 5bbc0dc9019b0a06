"""The losses on real text: equal updates, decoding tuned for each, and paired intervals."""
