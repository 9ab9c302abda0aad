"""numba's disk cache, made safe for processes that start at once, for upgrades, and for having no folder."""

import hashlib
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

from levelseg.version import __version__


class _Files(IndexDataCacheFile):
    def save(self, key: Any, data: Any) -> None:
        """numba gives code the next free number, which two processes can take for different types or processors."""
        name = self._data_name(int(hashlib.sha256(repr(key).encode()).hexdigest()[:10], 16))
        with suppress(OSError):  # A full disk costs the next run some time, but not this one its result.
            self._save_data(name, data)
            self._save_index(self._load_index() | {key: name})


class _Cache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # numba looks only at the kernel's own file, but a release may change just a callee in another.
        stamp = self._impl.locator.get_source_stamp(), __version__
        self._cache_file = _Files(self.cache_path, self._impl.filename_base, stamp)


def cache_on_disk(dispatcher: Any) -> None:
    """Where no folder can be written, each process compiles for itself."""
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(dispatcher.py_func)
