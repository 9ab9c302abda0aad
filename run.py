"""Set up a private environment in .venv on first use, then run the demo, the tests or the linters.

python run.py demo | test [pytest's arguments] | lint
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROGRAMS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
TASKS = {
    "demo": ("", ["levelseg demo -o demo"]),
    "test": ("[test]", ["pytest --numprocesses auto --maxprocesses 4 --dist loadfile"]),
    "lint": ("[test,lint]", ["ruff check", "ruff format --check", "mypy", "lint-imports"]),
}


def call(program: str, *arguments: str) -> None:
    environment = os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"}
    if status := subprocess.call([str(PROGRAMS / program), *arguments], cwd=ROOT, env=environment):
        sys.exit(status)


def install(extras: str) -> None:
    """Install the checkout with `extras`, unless that was done since its requirements last changed."""
    done, requirements = ROOT / ".venv" / f"installed{extras}", (ROOT / "pyproject.toml").read_bytes()
    if done.exists() and done.read_bytes() == requirements:
        return
    print("Installing LevelSeg and what it needs into .venv ...", flush=True)
    venv.create(ROOT / ".venv", with_pip=True)
    call("python", "-m", "pip", "install", "--quiet", "--editable", f".{extras}")
    done.write_bytes(requirements)


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    extras, commands = TASKS[sys.argv[1]]
    install(extras)
    for command in commands:
        call(*command.split(), *sys.argv[2:])


if __name__ == "__main__":
    main()
