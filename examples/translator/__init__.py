"""A translator for any pair of line-aligned text files, under a choice of losses."""
