"""Remembers a reference solution's slow calls, so that a later reply need not wait for them."""

from __future__ import annotations

import binascii
import contextlib
import pickle
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

# A quicker call costs less to make again than to keep.
MIN_SECONDS = 0.001
MAX_BYTES = 512 << 10


class Memo:
    """The CPU seconds and the pickled result of some calls, by their numbers.

    The worker keeps its text between testers. The code under test never sees it.
    """

    def __init__(self, text: str) -> None:
        self.calls: dict[int, tuple[float, bytes]] = {}
        if text:
            self.calls = pickle.loads(binascii.a2b_base64(text))
        self.room = MAX_BYTES - len(text)
        self.next_call = 0
        # The CPU seconds of the calls so far, as they took when they were made.
        self.seconds = 0.0

    def call(
        self, function: Callable[..., object], args: Sequence[object]
    ) -> tuple[float, Any]:
        """Gives the CPU seconds and the result of the row's next call."""
        number, self.next_call = self.next_call, self.next_call + 1
        if number in self.calls:
            seconds, packed = self.calls[number]
            result = pickle.loads(packed)
        else:
            began = time.process_time()
            result = function(*args)
            seconds = time.process_time() - began
            if seconds > MIN_SECONDS and sys.getsizeof(result) < self.room:
                self.keep(number, seconds, result)
        self.seconds += seconds
        return seconds, result

    def keep(self, number: int, seconds: float, result: object) -> None:
        # Some results, such as a regular expression's match, cannot be pickled.
        with contextlib.suppress(Exception):
            packed = pickle.dumps(result, pickle.HIGHEST_PROTOCOL)
            # The rest of an entry takes fewer bytes than this.
            self.room -= len(packed) + 32
            if self.room >= 0:
                self.calls[number] = seconds, packed

    def text(self) -> str:
        packed = pickle.dumps(self.calls) if self.calls else b""
        return binascii.b2a_base64(packed, newline=False).decode()
