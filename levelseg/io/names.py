"""What a file's, a node's or a series' name says about an MR scan. Only the standard library is needed."""

import re

SEQUENCES = ("t1", "t1c", "t2", "flair")

_LABELS = {"seg", "segs", "segm", "segmentation", "label", "labels", "labelmap", "dseg", "truth", "gt", "reference"}
_NOT_SCANS = _LABELS | {"mask", "brainmask", "defacemask", "prediction", "probability"}
_NOT_SCANS |= {"phase", "map", "star", "rho", "sub", "subtraction"}
_NOT_SCANS |= {"localizer", "localiser", "scout", "survey", "mip", "swi", "dwi", "adc", "dti", "perfusion", "hemo"}
_CONTRAST = {"c", "ce", "gd", "gad", "gado", "gadolinium", "contrast", "post", "postcontrast", "km", "enhanced"}
_NO_CONTRAST = {"n", "pre", "precontrast", "native", "nativ", "non", "noncontrast", "no", "none", "without", "wo"}
_NO_CONTRAST |= {"ohne", "sans"}
_TECHNIQUE = {"2d", "3d", "se", "tse", "fse", "gre", "space", "cube", "stir", "dixon", "fs", "mpr", "fat", "water"}
_TECHNIQUE |= {"arterial", "venous", "portal", "delayed", "bone", "lung", "soft", "head", "brain", "chest", "abdomen"}
_T1 = r"(?:[23]d|[se])?t1w?i?(n|c|ce|gd|post|pre|km)?(?:[23]d|[tf]?se|ir|[tf]fe)?|(ce?)t1w?|mprage|bravo|f?spgr"
_T2 = r"(?:[23]d|[se])?t2w?i?(?:[23]d|[tf]?se)?"
_FLAIR = r"(?:[23]d)?(?:t2w?)?flair(?:[23]d)?|t2f|darkfluid"


def words_of(name: str) -> list[str]:
    """The name in lower case, cut at everything but letters and digits."""
    # A BIDS subject or session may be called anything, such as ses-post.
    text = re.sub(r"(?<![a-z0-9])((sub|ses)-[a-z0-9]+|sub[ _]\d+(?=[ _-]))", " ", name.casefold())
    text = re.sub(r"(?<![a-z])(pre|post)[ _-](?=op|rt|surg|treat)", r"\1", text)
    text = re.sub(r"dark[ _-]fluid|(?<![a-z])da-fl", " darkfluid ", text).replace("w/o", " wo ")
    return re.findall(r"[^\W_]+", re.sub(r"t2w? ?(\*|star)", " star ", text))


def is_labels(name: str) -> bool:
    return not _LABELS.isdisjoint(words_of(name))


def is_other_scan(name: str) -> bool:
    """Whether the name shows something that is none of `SEQUENCES`, such as a mask, a map or a localizer."""
    return not _NOT_SCANS.isdisjoint(words_of(name))


def technical_words(name: str) -> list[str]:
    """The words of a name that are known to describe a technique. Any other might identify the patient."""
    known = "|".join([_T1, _T2, _FLAIR, *_NOT_SCANS, *_CONTRAST, *_NO_CONTRAST, *_TECHNIQUE])
    return [word for word in words_of(name) if re.fullmatch(known, word)]


def contrast_in(name: str) -> bool | None:
    """Whether the name says that contrast was given; None if it does not say."""
    words = words_of(re.sub(r"\+ ?c\b", " gd ", name, flags=re.IGNORECASE))
    start = next((n for n, word in enumerate(words) if re.fullmatch(_T1, word)), 0)
    attached = [match[1] or match[2] for word in words if (match := re.fullmatch(_T1, word))]
    # What stands before the sequence is often the case's name, so it counts last, and only its plainest words do.
    before = [word for n, word in enumerate(words[:start]) if n == start - 1 or word not in ("pre", "post", "no")]
    for told in (attached, words[start:], set(before) - {"c"}):
        if not _NO_CONTRAST.isdisjoint(told):
            return False
        if not _CONTRAST.isdisjoint(told):
            return True
    return None


def sequence_of(name: str) -> str | None:
    """Which of `SEQUENCES` a name stands for, as in `BraTS20_001_t1ce`, `sub-01_ce-gd_T1w` or `AX T2 FLAIR`."""
    words = words_of(name)
    t1, t2, flair = (any(re.fullmatch(pattern, word) for word in words) for pattern in (_T1, _T2, _FLAIR))
    if is_other_scan(name) or (t1 and t2):
        return None
    if t1:  # That includes the T1-weighted FLAIR.
        return "t1c" if contrast_in(name) else "t1"
    return "flair" if flair else "t2" if t2 else None
