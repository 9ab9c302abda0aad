import csv
import re
from pathlib import Path

from hypothesis import example, given
from hypothesis import strategies as st

from levelseg import BoxSettings
from levelseg.batch.case import Method, Outcome, Task
from levelseg.batch.folder import register
from levelseg.batch.summary import write_summary


@given(st.text("=+-@;,\"' \t\r\na1", min_size=1, max_size=8))
@example("a;=1+1")
@example("\t@SUM(1)")
def test_no_cell_is_a_formula_with_either_separator(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "summary.csv"
    record = {"doubts": [text], "seconds": 1.0, "segments": [{"name": text, "volume_ml": 1.0}]}
    outcomes = [Outcome(text, record | {"details": {}, "scores": []}), Outcome(text, error=text)]
    write_summary(path, [Task(text, Path(text), Path("out/cases", text), Method(BoxSettings()))] * 2, outcomes)
    for separator in ",;":
        with path.open(newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        assert cells
        assert not [cell for cell in cells if re.match(r"\s*[-=+@]", cell)]
    assert len(path.read_text(encoding="utf-8").splitlines()) == 3


def test_a_case_keeps_its_name_whatever_joins_it_later(tmp_path):
    assert register(tmp_path, "boxes", [Path("/a/x/é")]) == ["é"]
    later = [Path("/b/x/e\u0301"), Path("/c/x/É"), Path("/a/x/é")]
    names = register(tmp_path, "boxes", later)
    assert (names[0], names[2]) == ("x_e\u0301", "é")
    assert re.fullmatch("É_[0-9a-f]{12}", names[1])
    assert register(tmp_path, "boxes", later[::-1]) == names[::-1]
