"""The plot of the energies after each pass."""

from io import BytesIO

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from levelseg.result import Result


def energy_plot(result: Result) -> bytes:
    """A PNG with a line for each segment, in its colour."""
    figure = Figure((10, 2.6), 110, layout="constrained")
    colours = {segment.name: segment.colour for segment in result.segments}
    for axes, kind in zip(figure.subplots(1, 2), ("classifier", "edge"), strict=True):
        for name in dict.fromkeys(energy.segment for energy in result.energies):
            points = [(energy.number, getattr(energy, kind)) for energy in result.energies if energy.segment == name]
            axes.plot(*zip(*points, strict=True), "o-", color=colours.get(name, "grey"))
        axes.set(xlabel="Pass", title=f"{kind.capitalize()} energy")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
    file = BytesIO()
    figure.savefig(file, format="png", metadata={"Software": None})
    return file.getvalue()
