import re
import shutil
import subprocess
from html.parser import HTMLParser
from io import BytesIO
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from levelseg import Result, Segment, Volume
from levelseg.report.pages import Entry, write_index
from levelseg.report.planes import places
from levelseg.report.views import outline_views
from Testing.core.cli.commands import AFFINE, boxes_words, succeed, write_case

NAME = "<script>alert(1)</script> $\\x$ & 肝"
RED = (Segment(1, "spot", (1.0, 0.0, 0.0)),)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    case = write_case(tmp_path_factory.mktemp("Jane Doe"), NAME)
    succeed(*boxes_words(case), "-o", case / "o.nii", "--report", case / "r.HTML", "--truth", case / "reference.nii.gz")
    return case / "r.HTML"


def test_a_page_is_whole_in_itself_and_names_stay_text(report):
    page = Page(report.read_text(encoding="utf-8"))
    assert len(page.links) == 2
    assert all(link.startswith("data:image/") for link in page.links)
    assert "script" not in page.tags
    assert all(words in page.text for words in (NAME, "Volumes", "Dice", "Energy", "passes", "numba"))
    assert "Jane" not in page.text


def test_a_browser_shows_the_outlines(report, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("Chromium is not installed.")
    offline = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    shot = ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path}", f"--screenshot={tmp_path / 'shot.png'}"]
    words = [browser, *offline, *shot, "--window-size=1200,900", report.as_uri()]
    subprocess.run(words, check=True, capture_output=True, timeout=120)
    red, green, _ = np.asarray(Image.open(tmp_path / "shot.png").convert("RGB"), int).T
    assert np.count_nonzero(red - green > 70) > 1000


@pytest.mark.parametrize("order", list(permutations(range(3)))[::2])
@pytest.mark.parametrize("step", [1, -1])
def test_right_front_and_top_are_where_the_letters_say(order, step):
    array = np.zeros((21, 41, 41), np.uint8)
    array[15:20, 2:11, 2:11] = 1
    stored = Volume(array.transpose(order), AFFINE[:, [*order, 3]]).crop(np.s_[::step, ::step, ::step])
    assert (stored.grid.to_world(np.argwhere(stored.array)) > 0).all()
    (view,) = outline_views(Result(stored, RED), stored, None, False)
    assert [plane.sides for plane in view.planes] == ["RLAP", "RLSI", "APSI"]
    red, green, _ = np.moveaxis(np.asarray(Image.open(BytesIO(view.picture("png"))), int), 2, 0)
    for panel in np.array_split(red - green > 100, 3, axis=1):
        assert (np.argwhere(panel).mean(axis=0) < 0.4 * np.array(panel.shape)).all()


def test_a_single_colour_slice_with_nothing_found_has_one_plane():
    image = Volume(np.random.default_rng(0).integers(0, 255, (1, 30, 20, 3), np.uint8), AFFINE)
    (view,) = outline_views(Result(image.with_array(np.zeros(image.shape, np.uint8)), RED), image, None, False)
    assert [plane.name for plane in view.planes] == ["Axial"]
    assert np.ptp(np.asarray(Image.open(BytesIO(view.picture("png"))), int), axis=2).mean() > 20


def test_each_lesion_is_shown_the_largest_first():
    array = np.zeros((21, 41, 41), np.uint8)
    array[2:5, 2:5, 2:5] = array[10:19, 20:31, 20:31] = 1
    found = places(Result(Volume(array, AFFINE), RED), by_piece=True)
    assert [place.voxel.tolist() for place in found] == [[14, 25, 25], [3, 3, 3]]


def test_the_index_has_failed_then_doubtful_cases_first(tmp_path):
    def entry(name, dice, volume=1.0, doubts=()):
        record = {"job": "boxes", "scores": [{"dice": dice}], "doubts": doubts, "segments": [{"volume_ml": volume}]}
        return Entry(name, Path(name), record)

    (tmp_path / "good #1").mkdir()
    Image.new("RGB", (900, 300)).save(tmp_path / "good #1/picture.png")
    entries = [entry("good #1", 0.95), entry("fair", 0.8), entry("doubted", 0.99, doubts=["Look."]), entry("poor", 0.5)]
    entries += [entry("empty", 0, volume=0), Entry("failed", Path("failed"), {}, NAME)]
    write_index(tmp_path / "index.html", tmp_path, "boxes", entries)
    html = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert re.findall("<b>(.*?)</b>", html) == ["failed", "empty", "poor", "doubted", "fair", "good #1"]
    page = Page(html)
    assert NAME in page.text
    assert "good%20%231/report.html" in page.links
    assert sum(link.startswith("data:image/jpeg") for link in page.links) == 1
