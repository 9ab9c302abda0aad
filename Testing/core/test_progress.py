from levelseg.progress import Step, portion


def test_portions_nest_and_pass_the_rest_on():
    steps = []
    portion(portion(steps.append, 0.5, 1), 0, 0.5)(Step(0.5, "half", dict))
    assert steps == [Step(0.625, "half", dict)]
