"""The exceptions that callers are meant to catch."""


class LevelSegError(Exception):
    """A problem that the user can mend. The message names the cause and the remedy."""


class Cancelled(Exception):
    """Raised by a progress callback to stop a run."""
