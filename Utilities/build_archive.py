"""Build the archive that Slicer's Extensions Manager takes under "Install from file"."""

import argparse
import json
import re
import runpy
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
NAME, SLICER = "LevelSeg", "Slicer-5.12"


def module_files() -> dict[str, Path]:
    """What goes into Slicer's folder of scripted modules, by its path there."""
    folders = {
        "levelseg": "levelseg/",
        "LevelSegLib": "LevelSegLib/",
        "LevelSetsOfProbabilities": "",
        "TumorVariational": "",
    }
    files = {"levelseg/LICENSE": CHECKOUT / "LICENSE"}
    for folder, prefix in folders.items():
        for path in sorted((CHECKOUT / folder).rglob("*")):
            inner = path.relative_to(CHECKOUT / folder)
            if path.is_file() and not any(part.startswith((".", "__pycache__", "CMakeLists")) for part in inner.parts):
                files[prefix + inner.as_posix()] = path
    return files


def description(version: str) -> str:
    """The .s4ext file, from the CMake file and the index entry."""
    cmake = dict(re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', (CHECKOUT / "CMakeLists.txt").read_text("utf-8")))
    entry = json.loads((CHECKOUT / f"{NAME}.json").read_text("utf-8"))
    fields = {"scm": "git", "scmurl": entry["scm_url"], "scmrevision": version, "category": entry["category"]}
    fields |= {key.lower(): value for key, value in cmake.items()} | {"enabled": "1"}
    return "".join(f"{key} {value}\n" for key, value in fields.items())


def build(folder: Path, macos_revision: str | None = None) -> Path:
    version = runpy.run_path(str(CHECKOUT / "levelseg" / "version.py"))["__version__"]
    stem = top = f"{NAME}-{version}-{SLICER}"
    if macos_revision:
        stem += f"-macos-{macos_revision}"
        top = f"{stem}/Slicer.app/Contents/Extensions-{macos_revision}/{NAME}"
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{stem}.partial"
    with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(f"{top}/share/{SLICER}/{NAME}.s4ext", description(version))
        for name, path in module_files().items():
            archive.write(path, f"{top}/lib/{SLICER}/qt-scripted-modules/{name}")
    return partial.replace(folder / f"{stem}.zip")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("dist"), help="the folder for the archive")
    parser.add_argument(
        "--macos-revision", help="lay it out for this revision of Slicer on macOS (slicer.app.revision)"
    )
    arguments = parser.parse_args()
    print(build(arguments.output, arguments.macos_revision))
