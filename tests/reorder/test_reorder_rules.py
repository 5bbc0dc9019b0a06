import math
from itertools import combinations

import pytest
from hypothesis import given

from coco_loss.reorder import Rule, extract_rules
from coco_loss.reorder.rules import learn_rules
from tests.reorder.samples import SEVEN_WORDS, aligned, examples, tagged


def rules_of(sentence, links, max_length=7):
    return [str(rule) for rule in extract_rules(aligned(sentence, links), max_length)]


def test_the_right_side_lists_source_chunks_in_output_order():
    assert rules_of(SEVEN_WORDS, "0-6 1-5 2-0 4-2 5-1 6-3") == ["NP NP v # 1 2 0", "NP v # 0 1"]


def test_crossing_chunks_yield_no_rule():
    assert rules_of(SEVEN_WORDS, "0-0 1-2 2-1 6-3") == []


def test_unaligned_units_follow_their_left_neighbour_except_at_the_ends():
    assert rules_of(tagged("QABCP"), "1-1 3-0") == [
        "Q A B C # 0 3 1 2",
        "Q A B C P # 0 3 1 2 4",
        "A B C # 2 0 1",
        "A B C P # 2 0 1 3",
    ]


def test_the_language_model_text_moves_whole_chunks():
    assert aligned(SEVEN_WORDS, "0-6 1-5 2-1 5-0").in_target_order() == (2, 3, 4, 5, 0, 1, 6)


@given(examples())
def test_extraction_follows_the_definition(example):
    targets, expected = example.unit_targets, []
    for start, end in combinations(range(len(targets) + 1), 2):
        inside = {u - start: targets[u] for u in range(start, end) if targets[u]}
        if len(inside) < 2 or end - start > 4:
            continue
        covered = [j for unit in inside.values() for j in unit]
        outside = [j for unit in targets[:start] + targets[end:] for j in unit]
        consistent = not any(min(covered) <= j <= max(covered) for j in outside)
        apart = all(max(a) < min(b) or max(b) < min(a) for a, b in combinations(inside.values(), 2))
        if consistent and apart:
            expected.append((example.sentence.labels[start:end], sorted(inside, key=inside.get)))
    rules = list(extract_rules(example, 4))
    assert len(rules) == len(expected)
    for rule, (labels, aligned_order) in zip(rules, expected, strict=True):
        assert rule.labels == labels
        assert [unit for unit in rule.order if unit in aligned_order] == aligned_order


def test_counts_and_weights():
    corpus = [aligned(tagged("AB"), "0-1 1-0")] * 3 + [aligned(tagged("AB"), "0-0 1-1")]
    table = learn_rules(corpus, 7, 1)
    assert {str(rule): stats.extracted for rule, stats in table.stats.items()} == {
        "A B # 0 1": 1,
        "A B # 1 0": 3,
    }
    (swap,) = table.reorderings["A", "B"]
    assert swap.gain == 0.4375  # 2 pairs in 4 tries, averaged in three steps from 0: 1/4, 3/8, 7/16
    assert swap.log_odds == pytest.approx(math.log(3.5 / 1.5))
    assert [str(rule) for rule in learn_rules(corpus, 7, 4).stats] == ["A B # 0 1"]


def test_a_rule_is_charged_for_harm_in_spans_that_yield_no_rule():
    corpus = [aligned(tagged("AB"), "0-1 1-0")] + [aligned(tagged("ABC"), "0-0 1-2 2-1")] * 9
    table = learn_rules(corpus, 7, 1)
    assert Rule.parse("A B # 0 1") not in table.stats
    assert table.stats[Rule.parse("A B # 1 0")].gain < 0


@pytest.mark.parametrize("text", ["NP NP v # 1 2 0", "# CD # 1 0", "0 # # 0 1"])
def test_notation_round_trips(text):
    assert str(Rule.parse(text)) == text


@pytest.mark.parametrize("text", ["", "#", "A B 1 0", "A B # 1", "A B # 1 1", "A B # 1 2", "A # x"])
def test_bad_notation_is_refused(text):
    with pytest.raises(ValueError, match="not a rule"):
        Rule.parse(text)
