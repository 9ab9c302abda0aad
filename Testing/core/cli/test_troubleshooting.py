import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
PRODUCT = ("levelseg", "LevelSegLib", "LevelSetsOfProbabilities", "TumorVariational")


def test_the_page_quotes_messages_that_exist():
    trees = [ast.parse(file.read_bytes()) for folder in PRODUCT for file in (ROOT / folder).rglob("*.py")]
    texts = "\n".join(str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    cells = re.findall(r"(?m)^\| (`.*?) \|", (ROOT / "docs/troubleshooting.md").read_text(encoding="utf-8"))
    parts = [part for cell in cells for message in re.findall("`(.*?)`", cell) for part in message.split("…")]
    assert parts
    assert [part for part in parts if part not in texts] == []
