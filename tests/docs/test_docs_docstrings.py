"""`help()` of every public name is complete, and its example gives what it shows."""

import doctest
import inspect
import re
import subprocess
import sys

import pytest
import torch

import coco_loss

PUBLIC = {name: getattr(coco_loss, name) for name in coco_loss.__all__ if name != "reference"}
every_name = pytest.mark.parametrize("name", PUBLIC)


@every_name
def test_the_examples_give_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = doctest.DocTestFinder().find(PUBLIC[name], name, globs={"torch": torch, **PUBLIC})
    results = [doctest.DocTestRunner().run(each) for each in found if "._" not in each.name]
    assert results[0].attempted
    assert not any(result.failed for result in results)


@every_name
def test_every_argument_and_result_is_described(name):
    text, signature = PUBLIC[name].__doc__, inspect.signature(PUBLIC[name])
    arguments = [each.name for each in signature.parameters.values() if each.name != "_"]
    section = re.search(r"^Args:\n(.*?)\n\n", text, re.DOTALL | re.MULTILINE)
    assert re.findall(r"^    (\w+): ", section[1] if section else "", re.MULTILINE) == arguments
    if inspect.isfunction(PUBLIC[name]) and signature.return_annotation is not None:
        assert re.search(r"^Returns:\n    [^{]", text, re.MULTILINE)


def test_fields_have_their_shapes():
    for kind in (coco_loss.Alignment, coco_loss.Spans, coco_loss.Hypotheses):
        assert all(getattr(kind, field).__doc__.startswith("(B,") for field in kind._fields)


def test_a_module_describes_the_options_of_its_function():
    assert "delta: Scales the cost" in coco_loss.AXELoss.__doc__


def test_python_may_strip_the_docstrings():
    subprocess.run([sys.executable, "-OO", "-c", "import coco_loss"], check=True)
