import math
from collections import Counter
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.lm import WittenBellInterpolated
from nltk.util import ngrams

from coco_loss.reorder import (
    Lattice,
    Model,
    Rule,
    RuleTable,
    Weights,
    best_orders,
    evaluate,
    score_order,
)
from coco_loss.reorder.language_model import LanguageModel
from coco_loss.reorder.rules import RuleStats
from coco_loss.reorder.tuning import CANDIDATES, tau_gains
from tests.reorder.samples import (
    SEVEN_RULES,
    SEVEN_WORDS,
    aligned,
    every_route,
    examples,
    lattices,
    tagged,
    walks,
    words_of,
)

TEXT = [[f"t:{tag}" for tag in tags] for tags in ("XYZ", "ZZYX", "YXXZY", "X", "ZYXYZ")]


def padded(tokens, order):
    return ["<s>"] * (order - 1) + [*tokens, "</s>"]


def language_model(order=3):
    return LanguageModel(order, Counter(g for t in TEXT for g in ngrams(padded(t, order), order)))


def nltk_scorer(order):
    """log p of a whole sentence, from an NLTK model trained in NLTK's own way."""
    model = WittenBellInterpolated(order)
    grams = [[g[i:] for g in ngrams(padded(t, order), order) for i in range(order)] for t in TEXT]
    model.fit(grams, [token for tokens in TEXT for token in padded(tokens, order)])
    return lambda tokens: sum(
        math.log(model.score(gram[-1], gram[:-1])) for gram in ngrams(padded(tokens, order), order)
    )


def test_the_seven_rules_give_exactly_five_orders():
    lattice = Lattice(SEVEN_WORDS, SEVEN_RULES)
    expected = ["0123456", "0162345", "2345016", "2345601", "6012345"]
    searched = [order for order, _ in best_orders(lattice, 100)]
    walked = [order for order, _ in walks(lattice.word_arcs())]
    for orders in searched, walked:
        assert sorted("".join(map(str, order)) for order in orders) == expected
    assert searched[0] == tuple(range(7))  # The original order wins a tie.
    assert lattice.density() == len(lattice.word_arcs()) / 7 == (7 + 6 + 5 + 7 + 7) / 7


@given(lattices(), st.integers(1, 8), st.integers(2, 4))
def test_the_n_best_are_those_of_brute_force(drawn, n, order):
    lattice, rules = drawn
    weights, log_p = Weights(0.7, 1.0, 0.3, 0.1), nltk_scorer(order)
    best = {}
    for route in every_route(lattice):
        words = words_of(lattice, route)
        score = sum(map(weights.path_score, route))
        score += 0.7 * log_p([f"t:{lattice.sentence.tags[word]}" for word in words])
        best[words] = max(score, best.get(words, -math.inf))
    found = Model(rules, language_model(order), weights).best_orders(lattice.sentence, n)
    assert [score for _, score in found] == pytest.approx(sorted(best.values(), reverse=True)[:n])
    assert [best[words] for words, _ in found] == pytest.approx([score for _, score in found])
    assert len({words for words, _ in found}) == len(found)


def test_astronomically_many_duplicate_routes_are_not_enumerated():
    # Over 10^100 routes; the many that spell the best order all share its score.
    orders = [order for length in (2, 3, 4) for order in permutations(range(length))]
    rules = RuleTable({Rule(("X",) * len(order), order): RuleStats() for order in orders})
    found = Model(rules, language_model()).best_orders(tagged("X" * 300), 10)
    assert len({order for order, _ in found}) == 10
    assert all(sorted(order) == list(range(300)) for order, _ in found)


@given(lattices())
def test_word_arcs_give_each_route_its_share_of_the_probability(drawn):
    lattice, _ = drawn
    score = Weights().path_score
    routes = [(words_of(lattice, r), math.exp(sum(map(score, r)))) for r in every_route(lattice)]
    total = sum(mass for _, mass in routes)
    arcs = lattice.word_arcs(score)
    walked = sorted((words, math.exp(-cost)) for words, cost in walks(arcs))
    assert [words for words, _ in walked] == sorted(words for words, _ in routes)
    assert [p for _, p in walked] == pytest.approx([mass / total for _, mass in sorted(routes)])
    assert all(arc.source < arc.target and arc.cost >= 0 for arc in arcs)


@given(lattices(), st.data())
def test_the_best_in_the_lattice_is_that_of_brute_force(drawn, data):
    lattice, rules = drawn
    example = data.draw(examples(lattice.sentence))
    taus = [score_order(example, words_of(lattice, route)).tau for route in every_route(lattice)]
    assert evaluate(Model(rules, language_model()), [example]).best.tau == pytest.approx(max(taus))


@given(lattices(), st.data())
def test_tuning_finds_what_a_search_under_each_candidate_finds(drawn, data):
    lattice, rules = drawn
    example, lm = data.draw(examples(lattice.sentence)), language_model()
    original = score_order(example, range(len(lattice.sentence.words))).tau
    gains = tau_gains(Model(rules, lm), example)
    for gain, weights in list(zip(gains, CANDIDATES, strict=True))[::37]:
        found = Model(rules, lm, weights).best_orders(lattice.sentence, 1000)
        tied = [order for order, score in found if score > found[0].score - 1e-9]
        assert pytest.approx(original + gain) in [score_order(example, o).tau for o in tied]


def test_scores_count_only_aligned_words():
    example = aligned(tagged("ABCDE"), "0-7 0-9 1-9 3-0 4-1")  # The target order is 3 4 0 1.
    assert score_order(example, range(5)) == pytest.approx((2 / 6, 2 / 3))
    assert score_order(example, (3, 2, 4, 0, 1)) == (1, 1)
    assert score_order(example, (1, 0, 4, 3, 2)) == (0, 0)


def test_empty_sentences_and_unseen_tags_keep_their_order():
    model = Model(SEVEN_RULES, language_model())
    assert model.reorder(tagged("")) == ()
    assert model.reorder(tagged("QRS")) == (0, 1, 2)


@pytest.mark.parametrize("n", [0, 1001])
def test_the_number_of_orders_is_limited(n):
    with pytest.raises(ValueError, match="from 1 to 1000"):
        best_orders(Lattice(SEVEN_WORDS, SEVEN_RULES), n)
