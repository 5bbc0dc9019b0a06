"""How good a set of translations is."""

import argparse
import itertools
from collections.abc import Sequence

from sacrebleu import BLEU, CHRF


def repeated_token_rate(lines: Sequence[str]) -> float:
    """The share of space-separated tokens that equal the one before."""
    sentences = [line.split() for line in lines]
    repeats = sum(a == b for tokens in sentences for a, b in itertools.pairwise(tokens))
    return repeats / max(sum(map(len, sentences)), 1)


def add_tokenize_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tokenize",
        choices=BLEU.TOKENIZERS,
        default=BLEU.TOKENIZER_DEFAULT,
        help="BLEU's tokeniser, none for tokenised text (default: %(default)s)",
    )


def bleu_against(references: Sequence[str], tokenize: str) -> BLEU:
    try:
        # force: sacrebleu otherwise warns about text that comes tokenised, as many corpora do.
        return BLEU(tokenize=tokenize, force=True, references=[references])
    except (ImportError, RuntimeError) as error:  # some tokenisers need packages of their own
        raise ValueError(f"sacrebleu cannot use --tokenize {tokenize}: {error}") from None


def summary(outputs: Sequence[str], references: Sequence[str], tokenize: str) -> str:
    bleu = bleu_against(references, tokenize).corpus_score(outputs, None)
    chrf = CHRF().corpus_score(outputs, [references])
    return (
        f"BLEU {bleu.score:.2f}  chrF {chrf.score:.2f}  length {bleu.ratio:.3f}  "
        f"repeated tokens {repeated_token_rate(outputs):.2%} "
        f"(references {repeated_token_rate(references):.2%})"
    )
