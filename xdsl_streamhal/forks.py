"""A forked child has only the thread that forked, so it must not inherit a lock that another thread holds."""

from __future__ import annotations

import logging  # noqa: F401  (see the end of the file)
import os
import sys
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

_T = TypeVar("_T")

fork_waits = threading.RLock()
"""Held while code is imported, compiled or linked, so that a child inherits none of that half done."""

_menders: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()


def mend_in_children(owner: _T, mend: Callable[[_T], None]) -> None:
    """A forked child calls `mend(owner)`, if the owner still lives."""
    _menders[owner] = mend


def _in_child() -> None:
    fork_waits.release()
    if sys.version_info < (3, 12):
        _free_cached_properties()
    for owner, mend in list(_menders.items()):
        mend(owner)


def _free_cached_properties() -> None:
    """Up to Python 3.11, each has one lock for all instances of its class."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("xdsl") and module]
    for class_ in {each for module in modules for each in vars(module).values() if isinstance(each, type)}:
        for member in vars(class_).values():
            if isinstance(member, cached_property):
                vars(member)["lock"] = threading.RLock()


# Later hooks run first. That of `logging` must run after this one, since the holder of `fork_waits` may need its lock.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=fork_waits.acquire, after_in_parent=fork_waits.release, after_in_child=_in_child)
