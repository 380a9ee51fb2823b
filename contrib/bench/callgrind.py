# SPDX-License-Identifier: BSD-3-Clause
"""Runs under callgrind: its options, and what its dumps say."""

import functools
import struct
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

PROGRAM = "monarch_cost"

# The caches are fixed, or callgrind would copy those of this machine.
CACHES = ["--cache-sim=yes", "--I1=32768,8,64", "--D1=32768,8,64", "--LL=1048576,16,64"]

# sfence and mfence.
STORE_FENCES = (b"\x0f\xae\xf8", b"\x0f\xae\xf0")

# Where UCS's async thread runs every handler.
ASYNC = "ucs_async_dispatch_handlers"


def command(output: Path, caches: bool) -> list[str]:
    return [
        "valgrind", "--quiet", "--tool=callgrind", f"--callgrind-out-file={output}",
        "--instr-atstart=no", "--collect-atstart=no", "--collect-bus=yes",
        "--toggle-collect=measured_*", "--toggle-collect=callback_*", f"--toggle-collect={ASYNC}",
        "--dump-instr=yes", "--dump-line=no", "--compress-pos=no", "--compress-strings=no",
        "--fair-sched=yes", *(CACHES if caches else []),
    ]


@dataclass
class Dump:
    case: str = ""
    # For each measured_* function and for ASYNC, the events in all that it called.
    called: dict[str, Counter[str]] = field(default_factory=dict)
    # Instructions by function, outside the benchmark itself.
    functions: Counter[str] = field(default_factory=Counter)
    store_fences: int = 0


@functools.cache
def segments(path: str) -> list[tuple[int, bytes]]:
    """The executable segments of a 64-bit little-endian ELF file, by address."""
    image = Path(path).read_bytes()
    (table,) = struct.unpack_from("<Q", image, 32)
    size, count = struct.unpack_from("<HH", image, 54)
    headers = [struct.unpack_from("<IIQQQQ", image, table + i * size) for i in range(count)]
    return [
        (address, image[offset:offset + length])
        for kind, flags, offset, address, _, length in headers
        if kind == 1 and flags & 1
    ]


def is_store_fence(path: str, address: int) -> bool:
    return path.startswith("/") and any(
        address >= start and code.startswith(STORE_FENCES, address - start)
        for start, code in segments(path)
    )


def read(path: Path) -> Dump:
    dump = Dump()
    events: list[str] = []
    library = function = ""
    is_call = False
    for line in path.read_text().splitlines():
        if line.startswith("0x"):
            address, *numbers = line.split()
            costs = Counter(dict(zip(events, map(int, numbers))))
            if is_call and function.startswith(("measured_", ASYNC)):
                dump.called.setdefault(function, Counter()).update(costs)
            elif not is_call and not library.endswith(PROGRAM):
                dump.functions[function] += costs["Ir"]
                dump.store_fences += costs["Ir"] * is_store_fence(library, int(address, 16))
        elif line.startswith("desc: Trigger: Client Request: "):
            dump.case = line.split()[-1]
        elif line.startswith("events: "):
            events = line.split()[1:]
        elif line.startswith("ob="):
            library = line[3:]
        elif line.startswith("fn="):
            function = line[3:]
        is_call = line.startswith("calls=")
    return dump
