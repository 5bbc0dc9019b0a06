"""Checks the loss, the aligner and the decoders on a pretrained wav2vec2 model.

Needs `pip install transformers kaldingram rapidfuzz` and the programs espeak-ng and sox. Downloads
the model. One sentence is spoken a word at a time, so that the words' true times are known. Then
sentences of a text are spoken, and decoded with a word model of the rest of that text. All are also
aligned with a stretch of their words left out, and with a wildcard in its place.
"""

import argparse
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from coco_loss import (
    NgramModel,
    ctc_beam_decode,
    ctc_greedy_decode,
    ctc_loss,
    ctc_token_spans,
)
from examples.speech import (
    MODEL,
    SAMPLE_RATE,
    as_transcript,
    speak,
    word_error_rate,
    write_ngram_model,
)

SENTENCE = "she sells fresh bread and green apples at the little market every morning"
PAUSE_SAMPLES = 1_600
TOLERANCE = 1e-3
HELD_OUT = 20
GAP = "*"
MOVED_MS = 100

Span = tuple[float, float]


def record(words: list[str]) -> tuple[Tensor, list[Span]]:
    """The sentence's samples, and the seconds at which each word starts and ends."""
    audio, spans = torch.zeros(PAUSE_SAMPLES), []
    for word in words:
        samples = speak(word, trim=True)
        spans.append((len(audio) / SAMPLE_RATE, (len(audio) + len(samples)) / SAMPLE_RATE))
        audio = torch.cat([audio, samples, torch.zeros(PAUSE_SAMPLES)])
    return audio, spans


def relative_error(actual: tuple[Tensor, ...], expected: tuple[Tensor, ...]) -> float:
    differences = [a - e for a, e in zip(actual, expected, strict=True)]
    norm = torch.nn.utils.get_total_norm
    return (norm(differences) / norm(expected)).item()


def compare_losses(model: Any, output: Any, labels: Tensor) -> bool:
    blank, reduction = model.config.pad_token_id, model.config.ctc_loss_reduction
    logits = output.logits
    loss = ctc_loss(
        logits, labels, blank=blank, reduction=reduction, batch_first=True, from_logits=True
    )
    print(f"Loss: the model's {output.loss.item():.6f}, ours {loss.item():.6f}")

    # The embedding for masked frames is used in training only.
    weights = [value for name, value in model.named_parameters() if "masked_spec_embed" not in name]
    theirs = torch.autograd.grad(output.loss, [logits, *weights], retain_graph=True)
    ours = torch.autograd.grad(loss, [logits, *weights])
    weight_error = relative_error(ours[1:], theirs[1:])
    count = sum(weight.numel() for weight in weights)
    print(f"Gradients of {count:,} weights: they differ by {weight_error:.1e} of their norm")

    precise = logits.detach().double().requires_grad_()
    lengths = torch.tensor([logits.shape[1]]), torch.tensor([labels.shape[1]])
    exact_loss = F.ctc_loss(
        precise.log_softmax(2).transpose(0, 1), labels, *lengths, blank, reduction
    )
    exact = torch.autograd.grad(exact_loss, precise)
    print(
        f"Logit gradient against float64: the model's is off by "
        f"{relative_error(theirs[:1], exact):.1e}, ours by {relative_error(ours[:1], exact):.1e}"
    )
    return max(weight_error, relative_error((loss,), (output.loss,))) < TOLERANCE


def align_words(model: Any, tokenizer: Any, logits: Tensor, words: list[str]) -> list[Span]:
    """From each word's first letter to the end of its last. GAP stands for any speech."""
    wildcard, delimiter = model.config.vocab_size, tokenizer.word_delimiter_token
    classes = tokenizer.get_vocab() | {GAP: wildcard}
    text = delimiter.join(words).upper()
    tokens = torch.tensor([classes[letter] for letter in text])
    spans = ctc_token_spans(
        logits, tokens, blank=model.config.pad_token_id, wildcard=wildcard, from_logits=True
    )
    is_letter = torch.tensor([letter not in (delimiter, GAP) for letter in text])
    edges = F.pad(is_letter.int(), (1, 1)).diff()
    starts, ends = spans.start[edges[:-1] == 1], spans.end[edges[1:] == -1]
    seconds = model.config.inputs_to_logits_ratio / SAMPLE_RATE
    return list(zip((starts * seconds).tolist(), (ends * seconds).tolist(), strict=True))


def compare_times(words: list[str], aligned: list[Span], spoken: list[Span]) -> bool:
    print(f"\n{'word':12}{'spoken (s)':>14}{'aligned (s)':>16}")
    for word, (start, end), (true_start, true_end) in zip(words, aligned, spoken, strict=True):
        print(f"{word:12}{true_start:8.2f}{true_end:6.2f}{start:10.2f}{end:6.2f}")
    found, truth = torch.tensor(aligned), torch.tensor(spoken)
    errors = 1000 * (found - truth).abs()
    inside = (truth[:, 0] < found.mean(1)) & (found.mean(1) < truth[:, 1])
    print(f"Boundaries are off by {errors.mean():.0f} ms on average, {errors.max():.0f} ms at most")
    print(f"{inside.sum()} of {len(words)} words have their middle inside the spoken word")
    return bool(inside.all())


def compare_gaps(
    align: Callable[[Tensor, list[str]], list[Span]], heard: list[Tensor], texts: list[list[str]]
) -> None:
    """Leaves out each stretch of a third of the words in turn, and sees how far the others move."""
    for name, filler in (("nothing", []), ("a wildcard", [GAP])):
        moves = []
        for logits, words in zip(heard, texts, strict=True):
            whole, missing = align(logits, words), len(words) // 3
            for first in range(len(words) - missing + 1):
                found = align(logits, words[:first] + filler + words[first + missing :])
                kept = whole[:first] + whole[first + missing :]
                moves.append((torch.tensor(found) - torch.tensor(kept)).abs().amax(1))
        moved = (1000 * torch.cat(moves)).round()
        print(
            f"  With {name} in their place, {(moved > MOVED_MS).sum()} of {len(moved)} words "
            f"move by over {MOVED_MS} ms; mean {moved.mean():.0f} ms, most {moved.max():.0f} ms"
        )


def split_text(text: str) -> tuple[list[str], list[str]]:
    """Some sentences to speak, and the others to learn from."""
    sentences = list(dict.fromkeys(map(as_transcript, re.split(r"[.!?]\s|\n\s*\n", text))))
    fitting = [sentence for sentence in sentences if 5 <= len(sentence.split()) <= 15]
    if len(fitting) < 10 * HELD_OUT:
        raise ValueError(f"--text needs {10 * HELD_OUT} English sentences of 5 to 15 words")
    spoken = fitting[:: len(fitting) // HELD_OUT][:HELD_OUT]
    return spoken, [sentence for sentence in sentences if sentence not in spoken]


@torch.no_grad()
def hear(model: Any, processor: Any, text: str) -> Tensor:
    """The (T, V) logits of one sentence. Padding in a batch would change them."""
    inputs = processor(speak(text).numpy(), sampling_rate=SAMPLE_RATE, return_tensors="pt")
    return model(**inputs).logits[0]


def compare_decoders(
    model: Any, tokenizer: Any, heard: list[Tensor], spoken: list[str], written: list[str]
) -> None:
    blank = model.config.pad_token_id
    vocabulary = tokenizer.convert_ids_to_tokens(list(range(model.config.vocab_size)))
    with tempfile.TemporaryDirectory() as folder:
        path = write_ngram_model(Path(folder, "words.arpa"), written, order=3)
        lm = NgramModel(path, vocabulary, tokenizer.word_delimiter_token, unknown_score=-10)

    logits, frames = torch.nn.utils.rnn.pad_sequence(heard), list(map(len, heard))
    found = ctc_beam_decode(logits, frames, blank, beam=100, lm=lm, lm_weight=1, from_logits=True)
    decoded = {
        "greedy": ctc_greedy_decode(logits, frames, blank),
        "beam search with a word model": (found.tokens[:, 0], found.lengths[:, 0]),
    }
    print(f"\n{len(spoken)} sentences that the word model has not seen, such as\n  {spoken[-1]}")
    for name, (tokens, lengths) in decoded.items():
        # The tokenizer would merge repeats a second time, and read the padding as a token.
        rows = [row[:length] for row, length in zip(tokens, lengths, strict=True)]
        texts = tokenizer.batch_decode(rows, group_tokens=False)
        print(f"Word error rate {word_error_rate(texts, spoken):.1%}, {name}\n  {texts[-1]}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentence", nargs="?", default=SENTENCE, help="English words")
    parser.add_argument(
        "--text", type=Path, help="English prose in UTF-8 (default: Python's language reference)"
    )
    args = parser.parse_args()
    words = args.sentence.lower().split()
    if not words or not all(re.fullmatch("[a-z][a-z']*", word) for word in words):
        parser.error("the model spells words with the letters a to z and the apostrophe only")
    if missing := [name for name in ("espeak-ng", "sox") if not shutil.which(name)]:
        parser.error(f"please install {' and '.join(missing)}")
    try:
        text = args.text.read_text("utf-8-sig") if args.text else "\n\n".join(topics.values())
        held_out, written = split_text(text)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    try:
        from transformers import AutoModelForCTC, AutoProcessor
    except ImportError:
        parser.error("please run `pip install transformers`")

    processor = AutoProcessor.from_pretrained(MODEL)
    model = AutoModelForCTC.from_pretrained(MODEL).eval()
    tokenizer, blank = processor.tokenizer, model.config.pad_token_id
    audio, spoken = record(words)
    inputs = processor(audio.numpy(), sampling_rate=SAMPLE_RATE, return_tensors="pt").input_values
    labels = tokenizer(" ".join(words).upper(), return_tensors="pt").input_ids
    output = model(inputs, labels=labels)

    tokens, lengths = ctc_greedy_decode(output.logits, blank=blank, batch_first=True)
    print(f"{output.logits.shape[1]} frames, {labels.shape[1]} labels")
    print("Heard:", tokenizer.decode(tokens[0, : lengths[0]], group_tokens=False))
    losses_agree = compare_losses(model, output, labels)

    align = partial(align_words, model, tokenizer)
    times_agree = compare_times(words, align(output.logits[0], words), spoken)
    print("When a third of the words are left out of the transcript:")
    compare_gaps(align, [output.logits[0]], [words])

    heard = [hear(model, processor, text) for text in held_out]
    compare_decoders(model, tokenizer, heard, held_out, written)
    print("When a third of their words are left out:")
    compare_gaps(align, heard, [text.split() for text in held_out])
    return 0 if losses_agree and times_agree else 1


if __name__ == "__main__":
    sys.exit(main())
