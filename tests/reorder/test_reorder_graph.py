"""A sentence's lattice as a TargetGraph."""

import math
from dataclasses import replace

import pytest
import torch

from coco_loss import TargetGraph
from coco_loss.reorder import Sentence, learn, to_fst
from tests.helpers.graphs import spellings
from tests.helpers.pages import function_from
from tests.reorder.samples import VERB_LAST, clause, verb_last_corpus

MODEL = learn(verb_last_corpus())
SENTENCE = clause("cat", "eats", "worm")


def probabilities(graph):
    return {labels: each.exp().sum().item() for labels, each in spellings(graph, 99).items()}


def test_its_paths_are_the_orders_with_the_weights_of_the_rules():
    def classes_of(word):
        return [] if word == "a" else [ord(letter) for letter in word]

    by_rules = replace(MODEL, weights=MODEL.weights._replace(language_model=0))
    orders = probabilities(MODEL.target_graph(SENTENCE, lambda w: [SENTENCE.words.index(w)]))
    assert orders.keys() == {scored.order for scored in by_rules.best_orders(SENTENCE, 99)}
    assert max(orders, key=orders.get) == VERB_LAST
    assert sum(orders.values()) == pytest.approx(1)
    expected = {}
    for order, probability in orders.items():
        letters = tuple(c for word in order for c in classes_of(SENTENCE.words[word]))
        expected[letters] = expected.get(letters, 0) + probability
    assert probabilities(MODEL.target_graph(SENTENCE, classes_of)) == pytest.approx(expected)


def test_the_fst_output_reads_back_as_the_same_graph():
    sentence = replace(SENTENCE, words=("<eps>", "10 000", "%20", "上海", "0", "%"))
    symbols = {word: 1 + index for index, word in enumerate(sentence.words)}
    read = TargetGraph.from_openfst(to_fst(sentence.words, MODEL.word_arcs(sentence)), symbols)
    direct = MODEL.target_graph(sentence, lambda word: [symbols[word]])
    assert (read.arcs, read.finals) == (direct.arcs, direct.finals)
    torch.testing.assert_close(read.log_weights, direct.log_weights, rtol=1e-5, atol=1e-5)


def test_an_empty_sentence_is_an_empty_target():
    assert probabilities(MODEL.target_graph(Sentence((), ()), list)) == {(): 1}


def test_the_recipe():
    vocabulary = {word: 1 + index for index, word in enumerate(SENTENCE.words)}
    logits = 50 * torch.eye(7)[[1 + word for word in VERB_LAST], None]
    loss = function_from("reordering.md", "any_order_loss")(logits, [SENTENCE], MODEL, vocabulary)
    orders = probabilities(MODEL.target_graph(SENTENCE, lambda word: [vocabulary[word] - 1]))
    assert loss.item() == pytest.approx(-math.log(orders[VERB_LAST]) / 6, abs=1e-6)
