import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from Testing.standins.application import CHECKOUT, MODULES

SCRIPTED = "lib/Slicer-5.12/qt-scripted-modules"
SOURCES = ("levelseg", "LevelSegLib", *MODULES)


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extensions ü")
    command = [sys.executable, CHECKOUT / "Utilities" / "build_archive.py", "-o", folder]
    subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL)
    (archive,) = folder.iterdir()
    zipfile.ZipFile(archive).extractall(folder / "unpacked")
    (top,) = (folder / "unpacked").iterdir()
    return top


def in_headless_slicer(folder, module_paths, code):
    """Run code in a new process that sees the stand-ins and these module paths, but not the checkout."""
    shutil.copytree(CHECKOUT / "Testing" / "standins", folder / "Testing" / "standins")
    prelude = f"""
import pathlib, sys, unittest
sys.path[:] = [entry for entry in sys.path if pathlib.Path(entry).resolve() != pathlib.Path({str(CHECKOUT)!r})]
from Testing.standins import application
application.start({tuple(map(str, module_paths))!r})
"""
    done = subprocess.run(
        [sys.executable, "-c", prelude + code], cwd=folder, capture_output=True, text=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout.splitlines()


def lend_compiled_kernels(scripted):
    """Numba reuses its cache where the source's time matches. Compiling again would take minutes."""
    for source in (CHECKOUT / "levelseg").rglob("*.py"):
        if (copy := scripted / source.relative_to(CHECKOUT)).exists():
            os.utime(copy, ns=(source.stat().st_atime_ns, source.stat().st_mtime_ns))
            (copy.parent / "__pycache__").mkdir(exist_ok=True)
            for cached in source.parent.glob(f"__pycache__/{source.stem}.*.nb[ic]"):
                shutil.copy(cached, copy.parent / "__pycache__")


def build_with_cmake(source, folder):
    """The scripted modules' files as CMake installs them, and CTest's list of tests."""
    if not shutil.which("cmake"):
        pytest.skip("CMake is not installed.")
    build = folder / "build"
    commands = [
        ["cmake", "-S", source, "-B", build, f"-DSlicer_DIR={CHECKOUT / 'Testing' / 'standins' / 'cmake'}"],
        ["cmake", "--install", build, "--prefix", folder / "installed"],
        ["ctest", "--test-dir", build, "-N"],
    ]
    output = [
        subprocess.run(command, check=True, capture_output=True, text=True, encoding="utf-8").stdout
        for command in commands
    ]
    return files_in(folder / "installed" / SCRIPTED), output[-1]


def test_cmake_and_the_archive_hold_every_source_file(unpacked, tmp_path):
    installed, tests = build_with_cmake(CHECKOUT, tmp_path)
    expected = {"levelseg/LICENSE"}
    for folder in SOURCES:
        names = (name for name in files_in(CHECKOUT / folder) if not re.search(r"__pycache__|CMakeLists|(^|/)\.", name))
        expected |= {name if folder in MODULES else f"{folder}/{name}" for name in names}
    assert installed == expected, "Bring the lists in the modules' CMakeLists.txt up to date."
    assert {name for name in files_in(unpacked / SCRIPTED) if "__pycache__" not in name} == expected
    assert {name for name in expected if "/" not in name} == {f"{module}.py" for module in MODULES}
    assert all(f"py_{module}" in tests for module in MODULES)


def test_the_self_tests_pass_from_the_unpacked_archive_and_slicer_never_imports_numba(unpacked, tmp_path, open_panel):
    lend_compiled_kernels(unpacked / SCRIPTED)
    code = f"""
import slicer, types
for name in {MODULES!r}:
    module = __import__(name)
    parent = types.SimpleNamespace()
    getattr(module, name)(parent)
    application.close_panel(application.open_panel(name))
    result = unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromName(name))
    print(parent.title, result.testsRun, result.wasSuccessful(), sep=";")
    assert result.wasSuccessful()
print(sys.modules["levelseg"].__file__)
print([slicer.mrmlScene.GetNumberOfNodesByClass(f"vtkMRML{{kind}}Node") for kind in ("Volume", "Segmentation")])
print(sorted({{"numba", "SimpleITK"}} & set(sys.modules)))
"""
    assert in_headless_slicer(tmp_path, [unpacked / SCRIPTED], code) == [
        "Level Sets of Probabilities;1;True",
        "Tumor Variational;1;True",
        str(unpacked / SCRIPTED / "levelseg" / "__init__.py"),
        "[0, 0]",
        "[]",
    ]


def test_one_module_folder_of_a_checkout_finds_the_shared_packages(tmp_path, open_panel):
    code = "import TumorVariational, LevelSegLib, levelseg; print(LevelSegLib.__path__[0])"
    assert in_headless_slicer(tmp_path, [CHECKOUT / "TumorVariational"], code) == [str(CHECKOUT / "LevelSegLib")]


def test_the_description_files_are_as_slicer_and_its_index_expect(unpacked):
    lines = (unpacked / "share" / "Slicer-5.12" / "LevelSeg.s4ext").read_text(encoding="utf-8").splitlines()
    described = dict(line.split(" ", 1) for line in lines)
    assert (
        described["category"] == "Segmentation" and described["depends"] == "NA" and "boxes" in described["description"]
    )
    for url in [described["iconurl"], *described["screenshoturls"].split()]:
        assert (CHECKOUT / url.removeprefix(described["homepage"] + "/")).read_bytes().startswith(b"\x89PNG")
    entry = json.loads((CHECKOUT / "LevelSeg.json").read_text(encoding="utf-8"))
    optional = {"scm_revision", "scm_type", "build_dependencies", "build_subdirectory", "enabled", "tier"}
    assert set(entry) - optional == {"$schema", "category", "scm_url"}
