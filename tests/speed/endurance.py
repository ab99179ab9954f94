#!/usr/bin/env python3
"""Takes one sweep of long, streamed replies through an outage, a 502 storm and a full disk.

It runs on a team's server and three workers, against the simulator, on Linux. Nobody
touches it. The exit code is 0 if it finishes with true books and each fault was named.
EVALMILL_BIN names a binary to use in place of a release build.
"""

import argparse
import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
from collections.abc import Callable
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from processes import Unmeasurable, peak_mb, require
from rig import TARGET, Cluster, Rig, Simulator
from run import find_binary
from team import Server

WORKERS = 3
# Set once the script runs in a mount namespace of its own, where it can have a small disk.
INSIDE = "EVALMILL_TEST_PRIVATE_MOUNTS"
# A probe, or the longest reply, may take this long.
MAX_STALL_SECONDS = 600
# No 502 of the storm is billed, but each that was sent is booked at its worst case.
MAX_UNCONFIRMED_USD = 5


class Webhook:
    """Keeps the events of the server's notices."""

    def __init__(self, rig: Rig) -> None:
        self.events = events = list[str]()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                events.append(json.loads(body)["event"])
                self.send_response(204)
                self.end_headers()

            def log_message(self, *arguments: object) -> None:
                pass

        server = HTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        rig.cleanup.callback(server.shutdown)
        self.url = f"http://127.0.0.1:{server.server_port}/"


class Endurance:
    def __init__(self, rig: Rig, arguments: argparse.Namespace) -> None:
        self.arguments, self.began = arguments, time.monotonic()
        self.disk = rig.path("disk")
        self.disk.mkdir()
        size = f"size={64 + arguments.items * 30 // 1000}m"
        subprocess.check_call(["mount", "-t", "tmpfs", "-o", size, "tmpfs", self.disk])
        rig.cleanup.callback(subprocess.call, ["umount", "--lazy", self.disk])
        rig.environment["EVALMILL_STATE_DIR"] = str(self.disk / "state")

        self.simulator = Simulator(rig, ms_per_token=arguments.ms_per_token)
        self.cluster, self.webhook = Cluster(rig), Webhook(rig)
        self.cluster.staff(self.simulator, WORKERS, f"--slots={arguments.slots}")
        # A reply costs about 3 cents.
        self.budget = 100 + arguments.items / 10
        flags = [f"--monthly-budget={self.budget}", f"--notify={self.webhook.url}"]
        self.server = Server(rig, self.simulator, {}, *flags, *self.cluster.flags)
        file = self.server.sweep_file("long", rig.sums(arguments.items), seed=1)
        self.server.command(0, "submit", file)

    def run(self) -> None:
        arguments, simulator = self.arguments, self.simulator
        for share, name, setting, seconds in [
            (0.1, "an outage", "server_error_rate", arguments.outage),
            (0.35, "a 502 storm", "bad_gateway_rate", arguments.storm),
        ]:
            self.wait_for_share(share)
            simulator.set(**{setting: 1})
            self.endure(name, seconds, self.names_an_outage)
            simulator.set(**{setting: 0})
        self.wait_for_share(0.6)
        fill(self.disk / "ballast")
        self.endure("a full disk", arguments.full_disk, self.names_a_full_disk)
        (self.disk / "ballast").unlink()
        self.wait_for_share(1)
        self.server.process.wait_until(lambda: "finished" in self.webhook.events)
        self.check_books()

    def status(self) -> Any:
        return json.loads(self.server.command(0, "status", "--json"))

    def say(self, news: str) -> None:
        print(f"{time.monotonic() - self.began:6.0f} s  {news}", flush=True)

    def wait_for_share(self, share: float) -> None:
        done, moved = -1, time.monotonic()
        while done < share * self.arguments.items:
            (sweep,) = self.status()["sweeps"]
            is_going = sweep["state"] in ("running", "finished")
            require(is_going, f"it is {sweep['state']}: {sweep['reason']}")
            if sweep["done"] > done:
                done, moved = sweep["done"], time.monotonic()
            require(time.monotonic() - moved < MAX_STALL_SECONDS, f"stuck at {done}")
            time.sleep(0.5)
        self.say(f"{done:,} results")

    def endure(self, name: str, seconds: float, is_named: Callable[[], bool]) -> None:
        began, requests = time.monotonic(), self.simulator.ledger()["requests"]
        self.say(f"{name} begins")
        while not is_named():
            require(time.monotonic() - began < seconds, f"{name} was never named")
            time.sleep(0.5)
        self.say(f"{name} is named")
        time.sleep(max(0, began + seconds - time.monotonic()))
        requests = self.simulator.ledger()["requests"] - requests
        self.say(f"{name} ends; {requests:,} requests were sent in it")

    def names_an_outage(self) -> bool:
        return any("outage" in model for model in self.status()["sweeps"][0]["models"])

    def names_a_full_disk(self) -> bool:
        try:
            self.server.page("/healthz")
        except urllib.error.HTTPError as refusal:
            return b"is full" in refusal.read() and bool(self.status()["disk_full"])
        return False

    def check_books(self) -> None:
        status, ledger = self.status(), self.simulator.ledger()
        (sweep,), month = status["sweeps"], status["monthly"]["totals"][0]
        spent, unconfirmed = sweep["spent_usd"], sweep["unconfirmed_usd"]
        self.say(
            f"finished: {ledger['calls_billed']:,} calls billed, "
            f"{ledger['billed_again']} of them twice\n"
            f"spent ${spent:.2f} and unconfirmed ${unconfirmed:.2f}, "
            f"against a bill of ${ledger['usd']:.2f} (simulated)\n"
            f"notices: {', '.join(self.webhook.events)}\n"
            f"peak memory: the server {peak_mb(self.server.process.pid):.0f} MB, "
            f"a worker {max(peak_mb(one.pid) for one in self.cluster.workers):.0f} MB"
        )
        require(sweep["failed"] == 0, f"{sweep['failed']} instances failed")
        require(ledger["billed_again"] == 0, "calls were paid for twice")
        require(spent <= ledger["usd"] <= spent + unconfirmed, "the books are untrue")
        require(spent + unconfirmed <= self.budget, "the budget was exceeded")
        in_month = month["spent_usd"], month["unconfirmed_usd"]
        require(in_month == (spent, unconfirmed), f"the month has {in_month}")
        missing = {"outage", "recovered", "disk"} - set(self.webhook.events)
        require(not missing, f"no notice of {', '.join(missing)}")
        require(unconfirmed < MAX_UNCONFIRMED_USD, "too much is unconfirmed")


def fill(path: Path) -> None:
    with path.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--items", type=int, default=20_000, help="replies in all")
    parser.add_argument("--slots", type=int, default=64, help="for each worker")
    parser.add_argument("--ms-per-token", type=float, default=0.2, help="of a reply")
    parser.add_argument("--outage", type=float, default=600, help="seconds")
    parser.add_argument("--storm", type=float, default=30, help="seconds")
    parser.add_argument("--full-disk", type=float, default=60, help="seconds")
    arguments = parser.parse_args()
    if INSIDE not in os.environ:
        variables = {**os.environ, INSIDE: "", "EVALMILL_BIN": str(find_binary())}
        unshare = ["unshare", "--user", "--map-root-user", "--mount", sys.executable]
        os.execvpe("unshare", unshare + sys.argv, variables)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    (TARGET / "speed").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="endurance-", dir=TARGET / "speed"))
    print(f"Its logs are in {folder}, and are kept if it fails", flush=True)
    try:
        with ExitStack() as cleanup:
            Endurance(Rig(find_binary(), 1, folder, cleanup), arguments).run()
    except Unmeasurable as error:
        print(f"FAILED: {error}")
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
