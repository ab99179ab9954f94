"""An event loop with no I/O and no clock, on which a coroutine always runs the same way."""

import asyncio
import collections
import contextvars
import heapq
import itertools
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

_as_completed = asyncio.as_completed


class OrderedTask(asyncio.Task[Any]):
    """A task whose hash is a number of its own, so that a set of tasks has one order."""

    def __init__(self, number: int, *arguments: Any, **options: Any) -> None:
        self._number = number
        super().__init__(*arguments, **options)

    def __hash__(self) -> int:
        return self._number


def as_completed(awaitables: Iterable[Any], **options: Any) -> Any:
    """Stands in for asyncio's, which starts coroutines in the order of their addresses."""
    return _as_completed([asyncio.ensure_future(a) for a in awaitables], **options)


class Loop:
    """The part of asyncio's loop that tasks, futures, locks and timers use.

    Time stands still while calls are out, so a timeout never fires on one. It jumps to
    the next timer when there is nothing else to wait for.
    """

    def __init__(self, seed: int) -> None:
        self._ready: collections.deque[asyncio.Handle] = collections.deque()
        self._timers: list[tuple[float, int, asyncio.TimerHandle]] = []
        self._now = 0.0
        # From the seed, since asyncio keeps the tasks of all loops in one set.
        self._numbers = itertools.count(seed >> 16)
        self._as_asyncio: Any = self

    def run_until_idle(self) -> None:
        asyncio._set_running_loop(self._as_asyncio)
        try:
            while self._ready:
                handle = self._ready.popleft()
                if not handle.cancelled():
                    handle._run()
        finally:
            asyncio._set_running_loop(None)

    def skip_to_next_timer(self) -> bool:
        """Makes the next timers due, or says that there is none."""
        if not self._timers:
            return False
        self._now = max(self._now, self._timers[0][0])
        while self._timers and self._timers[0][0] <= self._now:
            self._ready.append(heapq.heappop(self._timers)[2])
        return True

    def time(self) -> float:
        return self._now

    def call_soon(
        self,
        callback: Callable[..., object],
        *arguments: object,
        context: contextvars.Context | None = None,
    ) -> asyncio.Handle:
        handle = asyncio.Handle(callback, arguments, self._as_asyncio, context)
        self._ready.append(handle)
        return handle

    call_soon_threadsafe = call_soon

    def call_at(
        self,
        when: float,
        callback: Callable[..., object],
        *arguments: object,
        context: contextvars.Context | None = None,
    ) -> asyncio.TimerHandle:
        timer = asyncio.TimerHandle(
            when, callback, arguments, self._as_asyncio, context
        )
        heapq.heappush(self._timers, (when, next(self._numbers), timer))
        return timer

    def call_later(
        self, delay: float, *arguments: Any, **options: Any
    ) -> asyncio.TimerHandle:
        return self.call_at(self._now + delay, *arguments, **options)

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self._as_asyncio)

    def create_task(
        self, coroutine: Coroutine[Any, Any, Any], **options: Any
    ) -> asyncio.Task[Any]:
        given = {name: value for name, value in options.items() if value is not None}
        return OrderedTask(next(self._numbers), coroutine, loop=self, **given)

    def run_in_executor(
        self, executor: object, function: Callable[..., object], *arguments: object
    ) -> asyncio.Task[Any]:
        """Runs the function on this thread, since the sandbox allows no other."""

        async def call() -> object:
            return function(*arguments)

        return self.create_task(call())

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False

    def call_exception_handler(self, context: dict[str, object]) -> None:
        """Ignores what asyncio would only log, such as a task that was left waiting."""

    def _timer_handle_cancelled(self, timer: asyncio.TimerHandle) -> None:
        """Leaves a cancelled timer in place, to be passed over when it is due."""
