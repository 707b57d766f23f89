"""The code in the manual runs, and its links lead somewhere."""

import re

import pytest
from helpers import ROOT, python


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.stem
)
def test_manual(page, tmp_path):
    text = page.read_text()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    if code:
        python("-W", "error::UserWarning", "-c", code, cwd=tmp_path)
