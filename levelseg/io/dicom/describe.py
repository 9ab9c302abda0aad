"""What a series is, from its header: a summary for the user, and which tumour sequence it may be."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from levelseg.io.names import contrast_in, is_other_scan, sequence_of, technical_words
from levelseg.io.series import Frame

_FEWEST_SLICES_OF_A_HEAD = 8
_MODALITIES = ("CT", "MR", "PT", "NM", "US", "XA")
_OTHER_IMAGE_TYPES = {"DIFFUSION", "ADC", "PERFUSION", "PROJECTION IMAGE", "MIP", "SUB", "SUBTRACTION", "P", "PHASE"}
_TIMINGS = {
    "TR": ("RepetitionTime",),
    "TE": ("EchoTime", "EffectiveEchoTime"),
    "TI": ("InversionTime", "InversionTimes"),
}


def values(value: Any) -> list[Any]:
    """An element's values, whether it has none, one or several."""
    if value is None or value == "":
        return []
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str | bytes) else [value]


def number(header: Any, *keywords: str, default: float = 0.0) -> float:
    """The first of these elements that holds a number."""
    for keyword in keywords:
        try:
            return float(values(header.get(keyword))[0])
        except (IndexError, ValueError):
            continue
    return default


def summary(header: Any, frames: Sequence[Frame]) -> str:
    first = frames[0]
    plane = ("sagittal", "coronal", "axial")[np.abs(np.cross(first.orientation[:3], first.orientation[3:])).argmax()]
    series_number = number(header, "SeriesNumber")
    parts = [
        header.get("Modality") if header.get("Modality") in _MODALITIES else "",
        f"scanner's no. {series_number:g}" if 0 < series_number < 10_000 else "",  # A longer one may be a date.
        " ".join(technical_words(_name(header))),
        f"{len(frames)} {plane} slice{'s' * (len(frames) > 1)} of {first.shape[1]} x {first.shape[0]}",
        *(f"{label} {time:.4g} ms" for label, keywords in _TIMINGS.items() if (time := number(header, *keywords))),
        "with contrast agent" if _has_agent(header) else "",
        "derived" if is_derived(header) else "",
    ]
    return ", ".join(filter(None, parts))


def is_derived(header: Any) -> bool:
    return "DERIVED" in values(header.get("ImageType"))


def sequences(header: Any, slices: int) -> tuple[str, ...]:
    """The tumour sequences that a series' name and timing point to."""
    name = _name(header)
    if (
        header.get("Modality") != "MR"
        or slices < _FEWEST_SLICES_OF_A_HEAD
        or is_other_scan(name)
        or not _OTHER_IMAGE_TYPES.isdisjoint(values(header.get("ImageType")))
        or "EP" in values(header.get("ScanningSequence"))
        or header.get("EchoPlanarPulseSequence") == "YES"
    ):
        return ()
    # Some scanners record the agent for a whole study, so a name that speaks of contrast counts for more.
    said = contrast_in(name)
    t1 = "t1c" if (_has_agent(header) if said is None else said) else "t1"
    found = (t1 if kind.startswith("t1") else kind for kind in (sequence_of(name), _by_timing(header)) if kind)
    return tuple(dict.fromkeys(found))


def _name(header: Any) -> str:
    return str(header.get("SeriesDescription") or header.get("ProtocolName") or "")


def _has_agent(header: Any) -> bool:
    agent = str(header.get("ContrastBolusAgent") or "").strip().casefold()
    return agent not in ("", "no", "none", "n", "0") or bool(header.get("ContrastBolusAgentSequence"))


def _by_timing(header: Any) -> str | None:
    """Only the textbook ranges, in milliseconds; whatever lies between them is left to the name."""
    repetition, echo, inversion = (number(header, *keywords) for keywords in _TIMINGS.values())
    if echo >= 70 and 1500 <= inversion <= 3200:
        return "flair"
    # A FLAIR's inversion time is often missing, but its repetition time is long.
    if echo >= 70 and not inversion and 1500 <= repetition < 8000 and sequence_of(_name(header)) != "flair":
        return None if "IR" in values(header.get("ScanningSequence")) else "t2"
    longest_echo = 10 if "GR" in values(header.get("ScanningSequence")) else 30
    if 0 < echo <= longest_echo and (0 < repetition <= 900 or 400 <= inversion <= 1400):
        return "t1"
    return None
