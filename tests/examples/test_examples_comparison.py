import random
import re

import numpy as np
import pytest
from sacrebleu import BLEU

from examples.comparison import __main__ as comparison
from examples.comparison import intervals
from examples.comparison.design import SYSTEMS
from examples.comparison.intervals import bleu_of, paired_interval, sentence_counts
from examples.translator.run import Run


def sentences(count, seed):
    rng = random.Random(seed)
    return [" ".join(rng.choices("abcdef", k=rng.randint(2, 8))) for _ in range(count)]


def spoilt(lines, share, seed):
    rng = random.Random(seed)
    return [" ".join(word for word in line.split() if rng.random() > share) for line in lines]


def test_summed_counts_give_sacrebleus_corpus_score():
    references = sentences(50, seed=0)
    outputs = spoilt(references, 0.4, seed=0)
    assert "" in outputs
    expected = BLEU(tokenize="none").corpus_score(outputs, [references]).score
    assert bleu_of(sentence_counts(outputs, references).sum(axis=0)) == pytest.approx(expected)


def test_an_interval_is_paired_and_tells_a_gain_from_noise():
    references = sentences(200, seed=0)

    def system(share, *seeds):
        return np.stack([sentence_counts(spoilt(references, share, s), references) for s in seeds])

    baseline = system(0.3, 1, 2)
    assert paired_interval(baseline, baseline) == (0, 0)
    assert paired_interval(baseline[::-1], baseline) == (0, 0)
    low, high = paired_interval(system(0.3, 3, 4), baseline)
    assert low < 0 < high
    assert paired_interval(system(0.2, 3, 4), baseline)[0] > 0


def test_the_command_gives_equal_updates_reports_and_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(comparison, "MODEL", "--width 8 --heads 1 --batch-tokens 64")
    monkeypatch.setattr(intervals, "RESAMPLES", 20)
    for part, count in ("train", 60), ("dev", 3), ("test", 4):
        text = "\n".join(sentences(count, seed=count))
        (tmp_path / f"{part}.from").write_text(text)
        (tmp_path / f"{part}.to").write_text(text.upper())
    out = tmp_path / "runs"
    arguments = f"{tmp_path} from to --out {out} --steps 4 --seeds 1 --device cpu".split()
    comparison.main([*arguments, "--systems", "nmla"])
    assert "[+" not in capsys.readouterr().out
    finished = (out / "seed1/nmla/result.json").stat().st_mtime_ns

    comparison.main(arguments)
    table = capsys.readouterr().out
    assert len(re.findall(r"\[[-+]\d+\.\d, [-+]\d+\.\d\]", table)) == 3 * (len(SYSTEMS) - 1) - 1
    assert (out / "seed1/nmla/result.json").stat().st_mtime_ns == finished

    runs = {name: Run.load(out / "seed1" / name) for name in SYSTEMS}
    assert {run.step for run in runs.values()} == {4}
    assert len({run.training_state["losses"][-1].item() for run in runs.values()}) == len(SYSTEMS)
    for name, system in SYSTEMS.items():
        if system.warm_up:
            shared = Run.load(out / f"seed1/{system.warm_up}-warm-up").training_state["losses"]
            assert runs[name].training_state["losses"][:3].equal(shared)
    assert f"balance at {runs['coco-balanced'].settings.ctc_weight}." in table

    with pytest.raises(ValueError, match="another --out"):
        comparison.main([*arguments, "--steps", "8"])
