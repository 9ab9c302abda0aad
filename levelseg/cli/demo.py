"""`levelseg demo`."""

from levelseg.cli.console import run_and_show, say
from levelseg.cli.options import OutputFolder


def demo(output: OutputFolder) -> None:
    """Segment white matter and a synthetic tumour in the atlas.

    Leaves the inputs, the boxes, the results, pictures and reports.
    """
    from levelseg.demo import write_examples

    for example in write_examples(output):
        say(f"{example.outputs.title}:")
        run_and_show(example.job, example.outputs, example.truth)
        say(f"Look at {' or '.join(map(str, example.outputs.reports))}")
        say("")
