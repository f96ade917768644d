"""asyncio's event loop, for a world where only time can pass and tools can answer."""

import asyncio
import math
import selectors
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import _calls


class Selector(selectors.SelectSelector):
    def __init__(self, wait: Callable[[float | None], None]) -> None:
        super().__init__()
        self.wait = wait

    def select(self, timeout: float | None = None) -> list[Any]:
        self.wait(timeout)
        return []


class EventLoop(asyncio.SelectorEventLoop):
    """A loop without the sockets that would let threads and signals wake it."""

    _ready: deque[asyncio.Handle]
    _clock_resolution: float

    def __init__(self) -> None:
        super().__init__(Selector(self._wait))
        self._usual_resolution = self._clock_resolution

    def _make_self_pipe(self) -> None: ...
    def _close_self_pipe(self) -> None: ...
    def _write_to_self(self) -> None: ...

    def _wait(self, timeout: float | None) -> None:
        if self._ready:
            return
        self._clock_resolution = self._usual_resolution
        if timeout == 0:
            return
        if _calls.waits_for_call():
            _calls.run_round()
            # No timer is due until the answers have been acted on. Otherwise wait_for
            # would report a timeout for a call that was slow, but did succeed.
            self._clock_resolution = -math.inf
        elif timeout is None:
            raise RuntimeError("the code awaits something that can never happen")
        else:
            time.sleep(timeout)

    def run_forever(self) -> None:
        super().run_forever()
        _calls.left_behind.update(_calls.unsent)


class EventLoopPolicy(asyncio.events.BaseDefaultEventLoopPolicy):
    _loop_factory = EventLoop


def reset_event_loop() -> None:
    asyncio.set_event_loop_policy(EventLoopPolicy())  # type: ignore[abstract]  # there are no child processes to watch
