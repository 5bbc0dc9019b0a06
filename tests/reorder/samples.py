"""Small made-up corpora, and brute-force answers to compare the package with."""

from itertools import product

from hypothesis import strategies as st

from coco_loss.reorder import AlignedSentence, Chunk, Lattice, Rule, RuleTable, Sentence
from coco_loss.reorder.rules import RuleStats

SEVEN_WORDS = Sentence(
    ("上海", "浦东", "开发", "与", "法制", "建设", "并存"),
    ("n", "n", "n", "c", "n", "n", "v"),
    (Chunk("NP", 0, 2), Chunk("NP", 2, 6)),
)
SEVEN_RULES = RuleTable.parse(
    [
        "NP NP # 0 1",
        "NP NP # 1 0",
        "NP v # 0 1",
        "NP v # 1 0",
        "NP NP v # 0 1 2",
        "NP NP v # 1 2 0",
        "NP NP v # 2 0 1",
    ]
)

CONLLU = """\
# text = the cat eats a fish
1\tthe\tthe\tDET\t_\t_\t2\tdet\t_\t_
2\tcat\tcat\tNOUN\t_\t_\t3\tnsubj\t_\t_
3\teats\teat\tVERB\t_\t_\t0\troot\t_\t_
4\ta\ta\tDET\t_\t_\t5\tdet\t_\t_
5\tfish\tfish\tNOUN\t_\t_\t3\tobj\t_\t_

1\tgo\tgo\tVERB\t_\t_\t0\troot\t_\t_
2\t!\t!\tPUNCT\t_\t_\t1\tpunct\t_\t_

"""
COLUMNS = """\
the DET B-SBJ
cat NOUN I-SBJ
eats VERB B-VP
a DET B-NP
fish NOUN I-NP

go VERB B-VP
! PUNCT O
"""

VERB_LAST = (0, 1, 3, 4, 2, 5)


def clause(subject, verb, thing):
    return Sentence(
        ("the", subject, verb, "a", thing, "."),
        ("DET", "NOUN", "VERB", "DET", "NOUN", "PUNCT"),
        (Chunk("SBJ", 0, 2), Chunk("VP", 2, 3), Chunk("NP", 3, 5)),
    )


def verb_last_corpus():
    """Subject-verb-object clauses, aligned to a language that puts the verb last."""
    words = product(("cat", "dog", "hen"), ("sees", "eats", "likes"), ("fish", "worm", "seed"))
    return [aligned(clause(*three), "0-0 1-1 2-4 3-2 4-3") for three in words]


def aligned(sentence, links):
    pairs = (link.split("-") for link in links.split())
    return AlignedSentence(sentence, frozenset((int(i), int(j)) for i, j in pairs))


def tagged(tags):
    """One word for each tag, and no chunks."""
    return Sentence(tuple(tag.lower() for tag in tags), tuple(tags))


def every_route(lattice, boundary=0):
    if boundary == len(lattice.leaving):
        return [[]]
    return [
        [path, *rest]
        for path in lattice.leaving[boundary]
        for rest in every_route(lattice, path.end)
    ]


def words_of(lattice, route):
    return lattice.sentence.expand(unit for path in route for unit in path.units)


def walks(arcs, node=0):
    """Every (labels, cost) from `node` to the end, over (source, target, label, cost) arcs."""
    leaving = [arc for arc in arcs if arc[0] == node]
    if not leaving:
        return [((), 0.0)]
    return [
        ((label, *labels), cost + rest)
        for _, target, label, cost in leaving
        for labels, rest in walks(arcs, target)
    ]


@st.composite
def sentences(draw, min_units=0):
    """Units of one or two words, labelled A or B."""
    words, chunks = [], []
    for label in draw(st.lists(st.sampled_from("AB"), min_size=min_units, max_size=6)):
        start = len(words)
        words += draw(st.lists(st.sampled_from("xyz"), min_size=1, max_size=2))
        chunks.append(Chunk(label, start, len(words)))
    return Sentence(tuple(words), tuple(map(str.upper, words)), tuple(chunks))


@st.composite
def examples(draw, sentence=None):
    sentence = sentence or draw(sentences(min_units=2))
    words = st.integers(0, len(sentence.words) - 1)
    links = draw(st.lists(st.tuples(words, st.integers(0, 15)), max_size=8))
    links += [(word, draw(st.integers(0, 15))) for word in (0, len(sentence.words) - 1)]
    return AlignedSentence(sentence, frozenset(links))


@st.composite
def lattices(draw):
    """A sentence of 3 to 6 units under rules cut from it, so that they match and overlap."""
    sentence = draw(sentences(min_units=3))
    stats = {}
    for _ in range(draw(st.integers(2, 12))):
        start = draw(st.integers(0, len(sentence.labels) - 2))
        labels = sentence.labels[start : start + draw(st.integers(2, 4))]
        rule = Rule(labels, tuple(draw(st.permutations(range(len(labels))))))
        stats[rule] = RuleStats(draw(st.integers(1, 9)), draw(st.integers(-200, 200)) / 97)
    rules = RuleTable(stats)
    return Lattice(sentence, rules), rules
