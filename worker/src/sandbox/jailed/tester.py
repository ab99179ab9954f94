"""Holds the tests and the expected values, and reports on the code in the subject.

The worker sends a `CodeTest` and the text of its tests' `Memo`, as a JSON pair. It gets
that text back on a line below the answer. Descriptor 2 is the socket to the subject.
"""

from __future__ import annotations

import io
import json
import os
import random
import sys

from jailed.channel import MAX_REASON_CHARACTERS, Channel
from jailed.memo import Memo
from jailed.remote import CannotRun, Subject

MAX_FAILURE_CHARACTERS = 2000


class Discard(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)


def report_on(subject: Subject, order: bytes) -> str:
    try:
        test, remembered = json.loads(order)
        memo = Memo(remembered)
        [(kind, tests)] = test["tests"].items()
        check = sys.modules[f"jailed.{kind}"].check
        passed, failure = check(subject, test["reply"], {**tests, "memo": memo})
    except BaseException as error:  # noqa: BLE001
        prefix = "" if isinstance(error, CannotRun) else f"{type(error).__name__}: "
        return f"failed\n{prefix}{str(error)[:MAX_REASON_CHARACTERS]}"
    if failure:
        failure = failure[:MAX_FAILURE_CHARACTERS].encode(errors="replace").decode()
    answer = json.dumps({"passed": passed, "failure": failure})
    return f"answer\n{answer}\n{memo.text()}"


def main(worker: int) -> None:
    channel = Channel(os.dup(2))
    os.dup2(0, 1)
    os.dup2(0, 2)
    sys.stdin, sys.stdout, sys.stderr = io.StringIO(), Discard(), Discard()
    random.seed(0)
    # Some tasks' inputs have more digits than Python converts by default.
    getattr(sys, "set_int_max_str_digits", int)(0)
    with open(worker, "rb", closefd=False) as incoming:
        order = incoming.read()
    # A subject that never starts is the machine's fault, and must not pass for a result.
    channel.receive()
    with open(worker, "w", encoding="utf-8", errors="replace") as outgoing:
        outgoing.write("started\n")
        outgoing.flush()
        outgoing.write(report_on(Subject(channel), order))
    # Freeing large results one by one would only take time.
    os._exit(0)
