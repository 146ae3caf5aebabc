"""From a translated program to the files of its export."""

from __future__ import annotations

from collections.abc import Callable
from typing import IO, TypeAlias

from xdsl_streamhal.codegen.export.budget import budget_of
from xdsl_streamhal.codegen.export.calls import EntryFunction
from xdsl_streamhal.codegen.export.header import OWN_FUNCTIONS, c_functions, header_text
from xdsl_streamhal.codegen.export.instance import InstanceCode
from xdsl_streamhal.codegen.export.linking import ObjectFile, fingerprint_of
from xdsl_streamhal.codegen.export.machines import Platform
from xdsl_streamhal.codegen.export.program import FrozenProgram
from xdsl_streamhal.codegen.export.weights import Pack, image_of
from xdsl_streamhal.diagnostics import UnsupportedError, error_at

Writer: TypeAlias = Callable[[IO[bytes]], object]

_MAX_BUILT_IN_BYTES = 2000 << 20
"""Code reaches its data by offsets of 32 bits."""


def exported_files(
    program: FrozenProgram, platform: Platform, name: str, pack: Pack, weights_file: bool
) -> dict[str, Writer]:
    """A writer for each file, by its name."""
    image = image_of(program, pack)
    instance = InstanceCode(program, platform, image, name)
    modules = [each.module for each in program.translations.values()]
    imports = [symbol for module in (*modules, instance.module) for symbol in module.imports]
    functions = c_functions(name, program.entry_points, imports)
    for identifier, entry in functions.items():
        EntryFunction(instance, entry, identifier)
    instance_bytes = instance.finish(has_weights=not weights_file)
    if max(image.size * (not weights_file), instance_bytes * (not platform.baseline.has_system)) > _MAX_BUILT_IN_BYTES:
        problem = f"{image.size >> 20} MB of weights and {instance_bytes >> 20} MB of variables are too much"
        raise UnsupportedError(error_at(program.module, f"{problem} for one object file; give --weights-file"))

    budget = budget_of(program)
    budget = budget and budget._replace(fixed=budget.fixed + instance_bytes)
    header = header_text(name, platform, functions, budget, image.size, has_weights=not weights_file)
    hosts = [
        program.translations[symbol].module
        for symbol in dict.fromkeys(each.compiled.symbol for each in program.entry_points)
    ]
    fingerprint = fingerprint_of(modules, instance.layout, image)
    code = ObjectFile(
        platform,
        [each for each in modules if each not in hosts],
        [*hosts, instance.module],
        {*functions, *(f"{name}_{each}" for each in OWN_FUNCTIONS)},
        fingerprint,
        None if weights_file else image,
    )
    writers: dict[str, Writer] = {f"{name}.h": lambda file: file.write(header.encode()), f"{name}.o": code.write}
    if weights_file:
        writers[f"{name}.weights"] = lambda file: image.write(file, fingerprint)
    return writers
