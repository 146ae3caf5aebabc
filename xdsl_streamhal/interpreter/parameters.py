"""Weights by scope and key, from files or arrays, and the check that the program reads them as what they are."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from xdsl_streamhal.analysis.resources.typed_views import TypedView
from xdsl_streamhal.data.allocation import aligned_copy
from xdsl_streamhal.data.archives import Entry, read_archive
from xdsl_streamhal.data.elements import Array, Element, as_signless, element_named, element_of_dtype
from xdsl_streamhal.data.host_arrays import host_array
from xdsl_streamhal.data.model_weights import SCOPE
from xdsl_streamhal.diagnostics import CallError, Diagnostic, Fault, Place, note_at
from xdsl_streamhal.frontends.reading import weights_of_model

Archive: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
"""A file, or arrays by key."""

ParameterSources: TypeAlias = str | os.PathLike[str] | Mapping[str, Archive] | Sequence[tuple[str, Archive]]
"""A file for the unnamed scope, or archives by scope."""


def archives_of(sources: ParameterSources) -> list[tuple[str, Archive]]:
    """Each with its scope."""
    if isinstance(sources, str | os.PathLike):
        return [("", sources)]
    return list(sources.items() if isinstance(sources, Mapping) else sources)


class Parameters:
    """Each is a copy of its source. Of several with one scope and key the first counts, as in IREE."""

    def __init__(self, sources: ParameterSources = (), own: Mapping[str, Array] | None = None) -> None:
        """`own` are the weights of an imported model, which come last and are shared."""
        self._scopes: dict[str, dict[str, Entry]] = {}
        self._files: dict[str, list[Diagnostic]] = defaultdict(list)
        for scope, archive in archives_of(sources):
            if isinstance(archive, str | os.PathLike):
                self._files[scope].append(
                    Diagnostic("the scope is read from this file", Place(os.fspath(archive)), "note")
                )
            entries = self._scopes.setdefault(scope, {})
            for key, entry in entries_of(archive):
                entries.setdefault(key, entry)
        for key, data in (own or {}).items():
            self._scopes.setdefault(SCOPE, {}).setdefault(key, Entry(data))

    def find(self, scope: str, key: str, offset: int, length: int, views: Sequence[TypedView]) -> Array:
        """`length` bytes of a parameter, which the program will read in these ways."""
        name = f"parameter '{key}' in " + (f"scope '{scope}'" if scope else "the unnamed scope")
        entries = self._scopes.get(scope)
        if entries is None:
            given = ", ".join(f"'{known}'" for known in self._scopes)
            hint = f"the scopes given are {given}" if given else "no parameters were given"
            flag = f"--parameters={scope}=FILE" if scope else "--parameters=FILE"
            raise Fault(f"missing {name}: {hint}; pass {flag}")
        files = self._files[scope]
        if (entry := entries.get(key)) is None:
            raise Fault(f"missing {name}: the scope has {len(entries)} other parameters", *files)
        _check_views(name, entry, length, views, files)
        if offset < 0 or length < 0 or offset + length > entry.size:
            lack = f"it has {entry.size} bytes, and {length} at offset {offset} are needed"
            raise Fault(f"{name} is too short: {lack}", *files)
        return entry.first(offset + length)[offset:]


def _check_views(name: str, entry: Entry, length: int, views: Sequence[TypedView], files: list[Diagnostic]) -> None:
    if encoded := next((each for each in views if each.is_encoded), None):
        raise Fault(
            f"{name} is encoded for a back end's layout, which is not supported; compile without "
            "`--iree-parameter-encoder-output-file` and give the original weights",
            note_at(encoded.op, "it is read in that layout here"),
        )
    given, certain = entry.element, next((each for each in views if each.is_certain), None)
    if given and certain and not any(_fits(given, entry, length, each.element) for each in views):
        raise Fault(
            f"{name} holds {given.name}, but the program reads it as {certain.element}; convert it, or give its "
            "bytes as uint8 or in an .irpa file if they are meant to be reinterpreted",
            note_at(certain.op, "it is read here"),
            *files,
        )


def _fits(given: Element, entry: Entry, length: int, wanted_name: str) -> bool:
    wanted = element_named(wanted_name)
    if wanted is None or wanted == given or given.name == f"complex<{wanted.name}>":
        return True
    if wanted.is_packed and given.kind == "integer" and not given.is_packed:
        # Wider integers are the usual container of packed ones, unless there is one for each element.
        return entry.size * wanted.bits != length * given.storage_bits
    return given.kind == wanted.kind == "integer" and given.storage_bits == wanted.storage_bits


def entries_of(archive: Archive) -> Iterable[tuple[str, Entry]]:
    if isinstance(archive, Mapping):
        return [(key, _entry_of_array(key, value)) for key, value in archive.items()]
    if not isinstance(archive, str | os.PathLike):
        raise CallError(f"the parameters of a scope are a path or arrays by key, not {type(archive).__name__}")
    if os.fspath(archive).lower().endswith(".onnx"):
        return [(key, Entry(data)) for key, data in weights_of_model(archive).items()]
    return read_archive(archive)


def _entry_of_array(key: str, value: Any) -> Entry:
    try:
        array = host_array(value)
    except (ValueError, TypeError, BufferError, RuntimeError) as error:
        raise CallError(f"parameter '{key}' is not an array: {error}") from None
    element = element_of_dtype(array.dtype)
    if element is None and (array.dtype.type is not np.void or array.dtype.hasobject):
        raise CallError(f"parameter '{key}' has the dtype {array.dtype}, which no program can read")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    data = element.encode(as_signless(array, element)) if element else array.ravel().view(np.uint8)
    return Entry(aligned_copy(data), None if array.dtype == np.uint8 else element)
