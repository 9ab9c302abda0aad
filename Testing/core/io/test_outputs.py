import os
import signal
import subprocess
import sys

import pytest

from levelseg.errors import LevelSegError
from levelseg.io.formats import VOLUME_SUFFIXES
from levelseg.io.outputs import check_outputs, staged

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links, signals or limits")


def contents(folder):
    return {path.name: path.is_file() and path.read_text(encoding="utf-8") for path in folder.iterdir()}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "old.nii").write_text("old", encoding="utf-8")
    return tmp_path


def write_both(folder, then=lambda: None):
    with staged() as stage:
        for name in ("old.nii", "new.json", "last.html"):
            stage(folder / name).write_text("new", encoding="utf-8")
        then()


def test_checking_leaves_no_trace(folder):
    check_outputs([(folder / "old.nii", VOLUME_SUFFIXES), (folder / "r.x", None), (None, None)], [folder, None])
    assert contents(folder) == {"old.nii": "old"}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.png"], "which format"),
        (["gone/a.nii"], "folder does not exist"),
        (["old.nii/a.nii"], "folder does not exist"),
        (["dir.nii"], "is a folder"),
        (["dir.nii/../old.nii"], "replace an input"),
        (["a.nii", "A.NII"], "Two outputs"),
        (["a" * 300 + ".nii"], "Cannot write"),
    ],
)
def test_refusals(folder, names, message):
    (folder / "dir.nii").mkdir()
    with pytest.raises(LevelSegError, match=message):
        check_outputs([(folder / name, VOLUME_SUFFIXES) for name in names], [folder / "old.nii"])


def test_a_slice_of_an_input_folder_is_not_replaced(folder):
    (folder / "1.dcm").touch()
    with pytest.raises(LevelSegError, match="replace an input"):
        check_outputs([(folder / "1.dcm", None)], [folder])


@posix_only
def test_links_and_modes(folder):
    link = folder / "link.nii"
    link.symlink_to("old.nii")
    (folder / "old.nii").chmod(0o640)
    with pytest.raises(LevelSegError, match="replace an input"):
        check_outputs([(link, None)], [folder / "old.nii"])
    with staged() as stage:
        stage(link).write_text("new", encoding="utf-8")
    assert link.is_symlink() and contents(folder)["old.nii"] == "new" and link.stat().st_mode & 0o777 == 0o640


def test_all_files_appear_at_the_end(folder):
    seen = []
    write_both(folder, lambda: seen.extend(filter(None, contents(folder).values())))
    assert seen == ["old"]
    assert contents(folder) == {"old.nii": "new", "new.json": "new", "last.html": "new"}


def test_ctrl_c_changes_nothing(folder):
    with pytest.raises(KeyboardInterrupt):
        write_both(folder, lambda: signal.raise_signal(signal.SIGINT))
    assert contents(folder) == {"old.nii": "old"}


def test_a_failed_move_undoes_the_earlier_ones(folder, monkeypatch):
    def replace(source, target, real=os.replace):
        if target.name == "last.html":
            raise PermissionError(13, "Open in another program")
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(LevelSegError, match=r"last\.html.*another program"):
        write_both(folder)
    assert contents(folder) == {"old.nii": "old"}


@posix_only
def test_a_kill_harms_nothing_and_its_stage_is_cleared_later(folder):
    script = """if True:
        import os
        from levelseg.io.outputs import staged
        with staged() as stage:
            stage("old.nii").write_text("half")
            os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-c", script], cwd=folder).returncode == -9
    (stage,) = folder.glob(".*")
    assert contents(folder) == {"old.nii": "old", stage.name: False}
    os.utime(stage, (0, 0))
    write_both(folder)
    assert not stage.exists()


@posix_only
def test_a_full_disk_harms_nothing_in_any_format(tmp_path):
    script = """if True:
        import os, resource, numpy
        from levelseg import LevelSegError, Volume, write_volume
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        for name in os.listdir():
            try:
                write_volume(name, Volume(numpy.random.default_rng(0).random((9, 9, 9)), numpy.eye(4)))
            except LevelSegError as error:
                print(error)
    """
    before = {f"a{suffix}": "old" for suffix in VOLUME_SUFFIXES}
    for name, text in before.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    printed = subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, text=True, encoding="utf-8")
    assert printed.count("free space") == 4
    assert contents(tmp_path) == before
