import json
import pickle
import zipfile

import numpy as np
import pytest

from levelseg.errors import LevelSegError
from levelseg.io import models
from levelseg.io.models import read_model, write_model

ARRAYS = {"a/b": np.arange(6, dtype=">f4").reshape(2, 3).T, "one": np.array(3, np.int8), "none": np.zeros((0, 2))}


@pytest.fixture
def path(tmp_path):
    write_model(tmp_path / "modèle.model", "toy", {"cases": 2}, ARRAYS)
    return tmp_path / "modèle.model"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(entries["model.json"])
    change(header)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (entries | {"model.json": json.dumps(header)}).items():
            archive.writestr(name, content)


def test_a_model_comes_back_as_it_was_and_always_has_the_same_bytes(path, tmp_path):
    meta, arrays = read_model(path, "toy")
    assert meta == {"cases": 2}
    np.testing.assert_equal(arrays, ARRAYS)
    write_model(tmp_path / "again", "toy", meta, arrays)
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


def test_a_changed_byte_or_a_cut_is_refused_or_harmless(path):
    intact, refused = path.read_bytes(), 0
    for index in range(len(intact)):
        for content in (intact[:index], intact[:index] + bytes([intact[index] ^ 0x15]) + intact[index + 1 :]):
            path.write_bytes(content)
            try:
                np.testing.assert_equal(read_model(path, "toy"), ({"cases": 2}, ARRAYS))
            except LevelSegError:
                refused += 1
    assert refused > 1.3 * len(intact)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header: header.update(format=2), "newer LevelSeg"),
        (lambda header: header.update(kind="other"), "not a toy model"),
        (lambda header: header["arrays"]["one"].update(dtype="O"), "damaged"),
        (lambda header: header["arrays"]["one"].update(shape=[10**12]), "damaged"),
        (lambda header: header.pop("meta"), "damaged"),
    ],
)
def test_a_wrong_header_is_refused(path, change, message):
    rewrite(path, change)
    with pytest.raises(LevelSegError, match=message):
        read_model(path, "toy")


def test_other_files_are_refused(path, tmp_path, monkeypatch):
    (tmp_path / "pickled").write_bytes(pickle.dumps(ARRAYS))
    write_model(tmp_path / "nan", "toy", {}, {"a": np.array([np.nan])})
    for name, message in {"pickled": "damaged", "nan": "damaged", "absent": "Cannot read", ".": "Cannot read"}.items():
        with pytest.raises(LevelSegError, match=message):
            read_model(tmp_path / name, "toy")
    monkeypatch.setattr(models, "MAX_BYTES", 100)
    with pytest.raises(LevelSegError, match="unpacks to over"):
        read_model(path, "toy")
