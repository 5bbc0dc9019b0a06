import re
from collections import Counter

import pytest

from examples.study.grammar import PAPER_WORDS, SMALL_WORDS, Language, Variety

SAMPLES = 6000
LETTERS = {"N": "n", "V": "v", "JJ": "j", "RB": "r", "DT": "d"}
NOUN_PHRASE = "d?r*j*n"


def corpus(**probabilities):
    """(source, target in source words, their parts of speech as letters) for each pair."""
    language = Language(SMALL_WORDS, Variety(**probabilities), seed=1)
    letter = {word: LETTERS[tag] for tag, ids in language.ranges.items() for word in ids}
    back = {target: source for source, target in language.lexicon.items()}
    for source, target in language.sample(SAMPLES):
        target = [back[word] for word in target]
        yield source, target, "".join(map(letter.get, source)), "".join(map(letter.get, target))


def assert_shares(outcomes, expected):
    counts = Counter(outcomes)
    total = counts.total()
    assert set(counts) == set(expected)
    for outcome, share in expected.items():
        four_sigma = 4 * (share * (1 - share) / total) ** 0.5
        assert counts[outcome] / total == pytest.approx(share, abs=four_sigma)


def test_ranges_are_those_of_appendix_a():
    language = Language(PAPER_WORDS, Variety(), seed=0)
    expected = {
        "N": (1, 5000, 15004, 20003),
        "V": (5001, 10000, 20004, 25003),
        "JJ": (10001, 12500, 25004, 27503),
        "RB": (12501, 15000, 27504, 30003),
        "DT": (15001, 15003, 30004, 30006),
    }
    for tag, (first, last, target_first, target_last) in expected.items():
        assert language.ranges[tag] == range(first, last + 1)
        translations = sorted(language.lexicon[word] for word in language.ranges[tag])
        assert translations == list(range(target_first, target_last + 1))


def test_by_default_the_target_is_word_for_word_and_the_source_grammatical():
    for source, target, tags, _ in corpus():
        assert target == source
        assert re.fullmatch(f"{NOUN_PHRASE}v({NOUN_PHRASE})?r*", tags)


def test_each_optional_constituent_comes_half_the_time():
    tags = [tags for _, _, tags, _ in corpus()]
    half = {True: 0.5, False: 0.5}
    assert_shares((t.startswith("d") for t in tags), half)
    assert_shares((t.count("n") == 2 for t in tags), half)
    adjectives = (min(t.split("v")[0].count("j"), 2) for t in tags)
    assert_shares(adjectives, {0: 0.5, 1: 0.25, 2: 0.25})


def test_long_range_order_follows_its_probability():
    def order(source, target, tags):
        verb = tags.index("v")
        return {tuple(source): "kept", tuple(source[verb:] + source[:verb]): "swapped"}[
            tuple(target)
        ]

    orders = (order(*pair[:3]) for pair in corpus(subject_first=0.7))
    assert_shares(orders, {"kept": 0.7, "swapped": 0.3})


def test_short_range_order_follows_its_probabilities():
    orders = []
    for source, target, tags, _ in corpus(adverbs_last=0.5, adverbs_between=0.3):
        if parts := re.fullmatch(f"({NOUN_PHRASE})(v)({NOUN_PHRASE})(r+)", tags):
            subject, verb, object_, adverbs = (source[slice(*parts.span(i))] for i in (1, 2, 3, 4))
            options = [verb + object_ + adverbs, verb + adverbs + object_, adverbs + verb + object_]
            orders.append([subject + option for option in options].index(target))
    assert_shares(orders, {0: 0.5, 1: 0.3, 2: 0.2})


def test_determiners_come_and_go_by_their_probability_and_nothing_else_changes():
    changes, added = [], set()
    for source, target, tags, target_tags in corpus(determiner_flip=0.2):
        changes.append((tags[0] == "d", target_tags[0] == "d"))
        if changes[-1] == (False, True):
            added.add((target[target_tags.index("n")], target[0]))
        rest = [word for word, tag in zip(source, tags, strict=True) if tag != "d"]
        assert rest == [word for word, tag in zip(target, target_tags, strict=True) if tag != "d"]
    kept, flipped = 0.5 * 0.8, 0.5 * 0.2
    assert_shares(
        changes,
        {(True, True): kept, (False, False): kept, (True, False): flipped, (False, True): flipped},
    )
    assert len(added) == len(dict(added)), "one noun took two determiners"


def test_the_seed_fixes_the_corpus():
    def sample(seed):
        return Language(SMALL_WORDS, Variety(subject_first=0.5), seed).sample(20)

    assert sample(3) == sample(3) != sample(4)


@pytest.mark.parametrize("probabilities", [{"subject_first": 1.5}, {"adverbs_between": 0.2}])
def test_impossible_probabilities_are_refused(probabilities):
    with pytest.raises(ValueError, match=next(iter(probabilities))):
        Variety(**probabilities)
