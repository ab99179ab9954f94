"""Child processes, and what they cost."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

POLL_SECONDS = 0.05


class Unmeasurable(Exception):
    """A run went wrong, so its figures would mean nothing."""


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise Unmeasurable(complaint)


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    # Linux starts a child's peak at its parent's, so this is never below our own 25 MB.
    peak_mb: float


class Process:
    """Writes to files named after `stem`, so that a full pipe never holds it up."""

    def __init__(
        self, command: Sequence[str], stem: Path, environment: Mapping[str, str]
    ) -> None:
        self.output, self.log = stem.with_suffix(".out"), stem.with_suffix(".log")
        with self.output.open("wb") as output, self.log.open("wb") as log:
            self.started = time.monotonic()
            self.child = subprocess.Popen(
                command,
                cwd=stem.parent,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
            )

    @property
    def pid(self) -> int:
        return self.child.pid

    def is_running(self) -> bool:
        # WNOWAIT leaves its usage for `finish`.
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return self.child.returncode is None and not os.waitid(
            os.P_PID, self.pid, flags
        )

    def wait_until(self, ready: Callable[[], bool], seconds: float = 300) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            if not self.is_running():
                raise self.failure("ended too early")
            if time.monotonic() > deadline:
                raise self.failure(f"got no further in {seconds:.0f} s")
            time.sleep(POLL_SECONDS)

    def finish(self) -> Usage:
        _, status, used = os.wait4(self.pid, 0)
        seconds = time.monotonic() - self.started
        self.child.returncode = os.waitstatus_to_exitcode(status)
        if self.child.returncode != 0:
            raise self.failure(f"ended with {self.child.returncode}")
        return Usage(seconds, used.ru_utime + used.ru_stime, megabytes(used.ru_maxrss))

    def stop(self, seconds: float = 20) -> None:
        self.child.send_signal(signal.SIGTERM)
        try:
            self.child.wait(timeout=seconds)
        except subprocess.TimeoutExpired:
            self.child.kill()
            self.child.wait()

    def failure(self, what: str) -> Unmeasurable:
        last_lines = self.log.read_text(errors="replace").splitlines()[-10:]
        return Unmeasurable("\n  ".join([f"{self.log.stem} {what}", *last_lines]))


def cpu_seconds(pid: int) -> float:
    """User and system time so far, with that of its finished children."""
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, after_name[11:15])) / os.sysconf("SC_CLK_TCK")


def peak_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return megabytes(int(status.partition("VmHWM:")[2].split()[0]))


def megabytes(kibibytes: int) -> float:
    return kibibytes * 1024 / 1e6
