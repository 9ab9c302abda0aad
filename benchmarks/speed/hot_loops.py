"""Which kernels a job spends its time in, and what instructions they were compiled to. It reads x86 assembly."""

import cProfile
import re
import sys
from pathlib import Path
from typing import Any

import numba

from benchmarks.speed.child import Figures
from benchmarks.speed.jobs import Job, python_trial

_SHOWN = 3
_ARITHMETIC = r"^\s+v?(?:add|sub|mul|div|min|max|sqrt|cmp\w*|fn?m(?:add|sub)\d+)"
_BITS = {"zmm": 512, "ymm": 256, "xmm": 128}


def hottest(job: Job) -> Figures:
    """The kernels with the largest shares of a profile. It sees only the calling thread, so run it on one."""
    trial, profile = python_trial(job, Path()), cProfile.Profile()
    trial()
    profile.runcall(trial)
    kernels, entries = _kernels(), profile.getstats()
    seconds = {kernels[key]: entry.inlinetime for entry in entries if (key := _place(entry.code)) in kernels}
    total, found = sum(entry.inlinetime for entry in entries), {}
    for kernel in sorted(seconds, key=seconds.__getitem__, reverse=True)[:_SHOWN]:
        name = f"{kernel.py_func.__module__.split('.')[-1]}.{kernel.__name__}"
        found[name] = {"share": seconds[kernel] / total, **_instructions(kernel)}
    return {"kernels": found}


def _place(code: Any) -> tuple[str, str] | None:
    return None if isinstance(code, str) else (code.co_filename, code.co_name)


def _kernels() -> dict[Any, Any]:
    modules = [module for name, module in sys.modules.items() if name.startswith("levelseg.")]
    values = (value for module in modules for value in vars(module).values())
    return {_place(value.py_func.__code__): value for value in values if numba.extending.is_jitted(value)}


def _instructions(kernel: Any) -> Figures:
    """Code that was loaded from the cache cannot be inspected, so the kernel is compiled again."""
    fresh, signature = numba.jit(**kernel.targetoptions)(kernel.py_func), kernel.signatures[0]
    fresh.compile(signature)
    assembly = fresh.inspect_asm(signature)
    vector, scalar = (re.findall(rf"{_ARITHMETIC}{kind}[sd]\s.*", assembly, re.MULTILINE) for kind in "ps")
    bits = next((bits for register, bits in _BITS.items() if any(register in line for line in vector)), 0)
    return {"vector": len(vector), "scalar": len(scalar), "bits": bits}
