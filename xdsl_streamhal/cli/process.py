"""What a process that runs one command can do to start and end sooner. Together it saves a third of a short run.

None of this is for a program that imports the package: the settings are the whole process's.
"""

import atexit
import dataclasses
import gc
import inspect
import os
import platform
import sys
from collections.abc import Callable
from functools import cache, cached_property, partial
from types import SimpleNamespace
from typing import Any

from xdsl_streamhal.codegen.cpu import Process

_OBJECTS_PER_COLLECTION = 400_000
"""More than all imports make. Those objects stay anyway, so looking through them for garbage is wasted."""


def tune() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    # By default OpenBLAS's idle threads spin for a tenth of a second, on the cores that everything else needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    # xDSL asks this on import, and the stock function starts another program to find out.
    platform.architecture = lambda *_, **__: (f"{sys.maxsize.bit_length() + 1}bit", "")
    Process.is_short_lived = True
    if sys.version_info < (3, 13):
        _defer_dataclass_methods()


def _defer_dataclass_methods() -> None:
    """xDSL has hundreds of dataclasses, and these Pythons compile each of their methods apart. Few get called.

    Those that do are often the same text.
    """
    names = dataclasses.__dict__
    create = names["_create_fn"]

    def create_later(name: str, *arguments: Any, **options: Any) -> Any:
        return _DeferredMethod(name, partial(create, name, *arguments, **options))

    names["_create_fn"] = create_later
    compiled = cache(lambda text: compile(text, "<string>", "exec"))
    names["exec"] = lambda text, *scopes: exec(compiled(text), *scopes)
    # All that the module inspects is the constructor, to make up a docstring.
    names["inspect"] = SimpleNamespace(signature=lambda _: "", get_annotations=inspect.get_annotations)


class _DeferredMethod:
    """Puts the real method in its place when it is first looked up."""

    def __init__(self, name: str, make: Callable[[], Any]) -> None:
        self.__name__, self._make = name, make

    @cached_property
    def _method(self) -> Any:
        return self._make()

    def __call__(self, *arguments: Any) -> Any:
        return self._method(*arguments)

    def __get__(self, instance: Any, owner: type) -> Any:
        for base in owner.__mro__:
            if vars(base).get(self.__name__) is self:
                setattr(base, self.__name__, self._method)
        return self._method.__get__(instance, owner)
