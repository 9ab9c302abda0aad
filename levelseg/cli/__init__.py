"""The `levelseg` command. Its modules import numpy and the jobs only inside commands, so that `--help` is quick."""

from levelseg.cli.app import main

__all__ = ["main"]
