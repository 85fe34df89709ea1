"""Locks that a fork waits for. A child has no thread to release one that was held."""

from __future__ import annotations

import os
import threading
import weakref

_FIRST_PATIENCE_SECONDS = 0.05

_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
_held: list[threading.RLock] = []
_registry = threading.RLock()


def new_lock() -> threading.RLock:
    lock = threading.RLock()
    with _registry:
        _locks.add(lock)
    return lock


def _acquire_all() -> None:
    """A call may need a second lock, or a new one, so all are let go if one is long in coming."""
    patience = _FIRST_PATIENCE_SECONDS
    while (busy := _try_all(patience)) is not None:
        _release_all()
        with busy:
            patience *= 2


def _try_all(patience: float) -> threading.RLock | None:
    """Gives the first lock that did not come in time."""
    _registry.acquire()
    _held.append(_registry)
    for lock in list(_locks):
        if not lock.acquire(timeout=patience):
            return lock
        _held.append(lock)
    return None


def _release_all() -> None:
    held = _held.copy()
    _held.clear()
    for lock in reversed(held):
        lock.release()


os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all)
