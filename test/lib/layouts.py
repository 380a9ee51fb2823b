# SPDX-License-Identifier: BSD-3-Clause
"""Run by gdb: prints what the debugging information says of some names.

NAMES in the environment lists types and enumerators. Each line of output is a
name or a member, and what a caller depends on: a value, or an offset and a size,
and for a function the sizes of its parameters.
"""

import os

import gdb


def parameters(member: gdb.Type) -> list[int]:
    member = member.strip_typedefs()
    if member.code != gdb.TYPE_CODE_PTR:
        return []
    target = member.target().strip_typedefs()
    if target.code != gdb.TYPE_CODE_FUNC:
        return []
    return [parameter.type.sizeof for parameter in target.fields()]


def describe_structure(name: str, structure: gdb.Type) -> None:
    for member in structure.fields():
        print(f"{name}.{member.name}", member.bitpos // 8, member.type.sizeof,
              *parameters(member.type))


def describe(name: str) -> None:
    symbol = gdb.lookup_static_symbol(name)
    if symbol is not None and symbol.is_constant:
        print(name, int(symbol.value()))
        return

    symbol = symbol or gdb.lookup_static_symbol(name, gdb.SYMBOL_STRUCT_DOMAIN)
    if symbol is not None and symbol.type.strip_typedefs().code == gdb.TYPE_CODE_STRUCT:
        describe_structure(name, symbol.type.strip_typedefs())


for each in os.environ["NAMES"].split():
    describe(each)
