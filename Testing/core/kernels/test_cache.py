"""The compiled cache, as new processes find it."""

import json
import os
import subprocess
import sys

import pytest

KERNEL = """
from levelseg.kernels.runtime import kernel

@kernel
def last(values):
    return values[-1]
"""
PROGRAM = """
import json, os, sys
import numpy as np
import levelseg.version

levelseg.version.__version__ = sys.argv[1]
from levelseg.kernels.runtime import stopwatch
from installed import last

def in_turn(source, target, replace=os.replace):
    print(flush=True)
    sys.stdin.readline()
    replace(source, target)

os.replace, compiled = in_turn, []
with stopwatch(lambda: compiled.append(True)):
    values = [float(last(np.arange(8, dtype=dtype))) for dtype in sys.argv[2:]]
print(json.dumps({"compiled": bool(compiled), "values": values}), flush=True)
"""


class Install:
    """One kernel in a folder of its own. Its processes wait for a line before they put a cache file in place."""

    def __init__(self, folder):
        self.site, self.home = folder / "site", folder / "home"
        self.site.mkdir()
        (self.site / "installed.py").write_text(KERNEL, encoding="utf-8")

    def lock(self):
        """Permissions do not stop root, but a file in the place of the cache's folder does."""
        (self.site / "__pycache__").touch()

    def start(self, *dtypes, version="1"):
        homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(self.home))
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")} | homes
        words = [sys.executable, "-c", PROGRAM, version, *dtypes]
        return subprocess.Popen(words, cwd=self.site, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def compiles(self, *dtypes, version="1"):
        return finish(self.start(*dtypes, version=version))


def finish(process):
    """Whether the process compiled. Its results must be right."""
    output, _ = process.communicate()
    assert process.returncode == 0
    answer = json.loads(output)
    assert set(answer["values"]) == {7}
    return answer["compiled"]


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_a_read_only_install_compiles_once_a_release_into_the_users_cache(install):
    install.lock()
    assert install.compiles("int16")
    assert list(install.home.rglob("installed.last*.nbc"))
    assert not install.compiles("int16")
    assert install.compiles("int16", version="2")


def test_without_any_folder_to_write_in_kernels_still_run(install):
    install.lock()
    install.home.touch()
    assert install.compiles("int16")


def test_processes_that_compile_at_once_do_not_swap_their_code(install):
    first, second = install.start("int16"), install.start("float32")
    for process in (first, second):
        assert process.stdout.readline() == b"\n"
    first.stdin.write(b"\n")
    first.stdin.flush()
    assert first.stdout.readline() == b"\n"
    assert finish(second)
    assert finish(first)

    install.compiles("float32", "int16")
    assert not install.compiles("float32", "int16")
