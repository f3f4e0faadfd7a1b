"""An asyncio lock or semaphore belongs to the first event loop that waits on it, but a handle may outlive that."""

import asyncio
from collections.abc import Callable
from os import getpid
from typing import Generic

from .steps import T


class PerLoop(Generic[T]):
    """Makes one object for each event loop of each process."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: dict[tuple[int, asyncio.AbstractEventLoop], T] = {}

    def get(self) -> T:
        key = getpid(), asyncio.get_running_loop()
        if key not in self._made:
            for pid, loop in list(self._made):
                if loop.is_closed():
                    self._made.pop((pid, loop), None)
            self._made[key] = self._make()
        return self._made[key]
