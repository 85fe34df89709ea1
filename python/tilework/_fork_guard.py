"""Locks that a fork waits for. A child has no thread to release one that was held."""

from __future__ import annotations

import os
import threading
import weakref

_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
_held: list[threading.RLock] = []
_registry = threading.RLock()


def new_lock() -> threading.RLock:
    lock = threading.RLock()
    with _registry:
        _locks.add(lock)
    return lock


def _acquire_all() -> None:
    _registry.acquire()
    _held.append(_registry)
    for lock in list(_locks):
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    held = _held.copy()
    _held.clear()
    for lock in reversed(held):
        lock.release()


os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all)
