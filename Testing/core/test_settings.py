import json

import pytest

from levelseg.errors import LevelSegError
from levelseg.settings.boxes import BoxSettings
from levelseg.settings.fibers import FiberSettings
from levelseg.settings.tumor import TrainSettings, TumorSettings


@pytest.mark.parametrize("kind", [BoxSettings, FiberSettings, TumorSettings, TrainSettings])
def test_every_preset_is_valid_and_survives_json(kind):
    for preset in kind.options()["preset"].choices:
        settings = kind(preset=preset).resolved()
        assert kind(**json.loads(json.dumps(settings.to_dict()))) == settings


def test_the_preset_fills_only_what_the_user_left_open():
    settings = BoxSettings(preset="paper", edge_weight=0).resolved()
    assert (settings.reach, settings.edge_weight) == ("everywhere", 0)
    assert BoxSettings().resolved().reach == "attached"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"preset": "best"}, "one of default, paper"),
        ({"preset": None}, "one of"),
        ({"passes": 1.5}, "type int"),
        ({"passes": 0}, "lie from 1"),
        ({"edge_weight": "1"}, "type float"),
        ({"edge_weight": float("nan")}, "lie from 0"),
    ],
)
def test_refusals(values, message):
    with pytest.raises(LevelSegError, match=message):
        BoxSettings(**values)
