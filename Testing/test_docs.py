"""Run the sh and python blocks of each page of the manual, in order, in a folder that holds the demo."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from Testing.core.cli.commands import demo_folder

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r"^( *)```(sh|python)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in sorted(DOCS.rglob("*.md")) if BLOCK.search(page.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path, tmp_path_factory, monkeypatch):
    shutil.copytree(demo_folder(tmp_path_factory), tmp_path / "demo")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Blank lines in front make errors give the page's own line numbers.
        code = "\n" * text.count("\n", 0, block.start(3)) + re.sub(f"(?m)^{block[1]}", "", block[3])
        if block[2] == "sh":
            subprocess.run(["bash", "-euo", "pipefail", "-c", code, page.name], check=True, stdin=subprocess.DEVNULL)
        else:
            exec(compile(code, page, "exec"), names)


@pytest.mark.parametrize("page", [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
