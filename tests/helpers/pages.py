"""Runs the code that the docs show."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def function_from(page, name):
    """The function or class `name` of a page, from its own block alone."""
    text = (DOCS / page).read_text("utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    (block,) = (block for block in blocks if re.search(rf"\n(def|class) {name}\(", block))
    namespace = {}
    exec(compile(block, page, "exec"), namespace)
    return namespace[name]
