import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from levelseg.box import MAX_BOXES, Box
from levelseg.errors import LevelSegError
from levelseg.io.markups import read_boxes, write_boxes
from Testing.core.io.samples import seeds

ROI = {
    "type": "ROI",
    "coordinateSystem": "LPS",
    "center": [1, 2, 3],
    "orientation": [0, -1, 0, 1, 0, 0, 0, 0, 1],
    "size": [4, 5, 6],
    "controlPoints": [{"label": "R-1", "description": "Lébér", "position": [1, 2, 3]}],
}
AXES = [[0, 1, 0], [-1, 0, 0], [0, 0, 1]]


def saved(folder, *markups, name="a.mrk.json", **top):
    (folder / name).write_text(json.dumps({"markups": markups, **top}), encoding="utf-8")
    return folder / name


def facts(box):
    return box.name, box.center.tolist(), box.size.tolist(), box.axes.tolist(), box.colour


@given(seeds, st.text(min_size=1).filter(lambda name: name.isprintable() and name.isascii() and name == name.strip()))
def test_round_trip(tmp_path_factory, seed, name):
    random, path = np.random.default_rng(seed), tmp_path_factory.mktemp("boxes") / "a.mrk.json"
    axes = Rotation.random(None, random).as_matrix()
    boxes = [Box(name, random.normal(0, 99, 3), random.random(3), axes, colour) for colour in (None, (0.1, 0.2, 0.3))]
    write_boxes(path, boxes)
    assert list(map(facts, read_boxes(path, path))) == list(map(facts, boxes * 2))


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"center": [9, 9, 9]},
        {"coordinateUnits": ["mm", "UCUM", "millimeter"]},
        {"display": {"selectedColor": [1.0, 0.5000076, 0.5000076]}},
        {"coordinateSystem": "RAS", "orientation": np.ravel(AXES).tolist()}
        | {"center": [-1, -2, 3], "controlPoints": [], "name": "Le\u0301be\u0301r "},
    ],
)
def test_forms_of_one_box(tmp_path, change):
    assert facts(*read_boxes(saved(tmp_path, ROI | change))) == ("Lébér", [-1, -2, 3], [4, 5, 6], AXES, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_after_a_windows_editor(tmp_path, encoding):
    text = json.dumps({"markups": [ROI]}, indent=1, ensure_ascii=False)
    (tmp_path / "A.MRK.JSON").write_text(text, encoding, newline="\r\n")
    assert facts(*read_boxes(tmp_path / "A.MRK.JSON")) == facts(*read_boxes(saved(tmp_path, ROI)))


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ("R|R_1|R_2", "R|R|R"),
        ("liver_1|liver|liver Copy|liver Copy_1", "liver|liver|liver|liver"),
        ("background|background Copy", "background|background"),
        ("rib_1|rib_2|rib_2_1", "rib_1|rib_2|rib_2"),
    ],
)
def test_files_that_slicer_numbered_share_the_first_one_s_name(tmp_path, files, names):
    bare = ROI | {"controlPoints": []}
    paths = [saved(tmp_path, bare, name=f"{stem}.mrk.json") for stem in files.split("|")]
    assert [box.name for box in read_boxes(*paths)] == names.split("|")


def test_where_a_name_comes_from(tmp_path):
    bare = ROI | {"controlPoints": [{"label": "left-lung-12", "description": ""}]}
    several = saved(tmp_path, ROI | {"name": "old"}, bare | {"name": "liver"}, bare)
    single = saved(tmp_path, bare, name="Background_1.mrk.json")
    assert [box.name for box in read_boxes(several, single)] == ["Lébér", "liver", "left-lung", "Background_1"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"type": "Fiducial"}, "'Fiducial', not a box"),
        ({"insideOut": True}, "inside out"),
        ({"coordinateSystem": "IJK"}, "LPS or RAS"),
        ({"coordinateUnits": "inch"}, "in mm"),
        ({"size": [0, 0, 0]}, "never placed"),
        ({"size": [1, -1, 1]}, "negative size"),
        ({"size": [1, 1]}, "no valid size"),
        ({"size": [1, 1, float("nan")]}, "no valid size"),
        ({"orientation": [0] * 9}, "parallel axes"),
        ({"orientation": [1, 2]}, "no valid"),
        ({"controlPoints": []}, "no name"),
    ],
)
def test_a_bad_markup_is_named(tmp_path, change, message):
    with pytest.raises(LevelSegError, match=rf"Markup 2 of .*a\.mrk\.json.*{message}"):
        read_boxes(saved(tmp_path, ROI, ROI | change))


json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["position", "selectedColor"]), inner),
    max_leaves=4,
)


@given(json_values)
def test_any_value_gives_a_box_or_our_error(tmp_path_factory, value):
    folder = tmp_path_factory.mktemp("fuzz")
    for key in [*ROI, "name", "display", "coordinateUnits"]:
        try:
            assert read_boxes(saved(folder, ROI | {key: value}))[0].size.shape == (3,)
        except LevelSegError as error:
            assert "Markup 1" in str(error)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "not valid JSON"), (b"[" * 10**5, "not valid JSON"), (b"[]", "no markups"), (b'"L\xe9ber"', "not UTF-8")],
    ids=range(4),
)
def test_a_file_that_holds_no_markups(tmp_path, content, message):
    (tmp_path / "a.mrk.json").write_bytes(content)
    with pytest.raises(LevelSegError, match=message):
        read_boxes(tmp_path / "a.mrk.json")


def test_limits_and_newer_formats(tmp_path):
    path = saved(tmp_path, *[ROI] * (MAX_BOXES // 2 + 1))
    with pytest.raises(LevelSegError, match="1,000 boxes"):
        read_boxes(path, path)
    with pytest.raises(LevelSegError, match="newer"):
        read_boxes(saved(tmp_path, ROI, **{"@schema": "markups-schema-v2.0.0.json#"}))


def test_boxes_saved_by_slicer(scans):
    tumor, background = read_boxes(scans / "saved_by_slicer.mrk.json")
    assert (tumor.name, background.role, tumor.center.tolist()) == ("tumor", "background", [10, 20, 30])
    np.testing.assert_allclose(tumor.axes, Rotation.from_euler("z", 30, degrees=True).as_matrix(), atol=1e-9)
