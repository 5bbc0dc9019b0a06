"""A translator for any pair of line-aligned text files, trained with CTC and then CoCO."""
