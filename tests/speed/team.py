"""The page and `status` of a server that runs 50 sweeps at once, under a monthly budget."""

import json
import statistics
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

from figures import Figure
from processes import Process, require
from rig import MODEL, Rig, Simulator, Table, toml, wait_for_log

SWEEPS, USERS, ITEMS = 50, 5, 2_000
# The sweeps together make 200 calls a second.
CALLS_IN_FLIGHT, LATENCY_MS = 200, 1_000
LOOKS = 10


class Server:
    """`evalmill coordinator`, and its users."""

    def __init__(
        self, rig: Rig, simulator: Simulator, limits: Table, *flags: str
    ) -> None:
        self.rig = rig
        providers = rig.path("providers").with_suffix(".toml")
        providers.write_text(
            simulator.provider(limits)
            + toml("[[models]]", {"id": "bench/model"})
            + "price = { input = 2.0, output = 10.0 }\n"
        )
        adding = (rig.evalmill("token", "add", f"user{n}") for n in range(USERS))
        self.tokens = list(map(output_of, adding))
        flags = (f"--providers={providers}", *flags)
        process = rig.evalmill("coordinator", "--listen=127.0.0.1:0", *flags)
        wait_for_log(process, "listening on ")
        self.process = process
        self.url = process.log.read_text().partition("listening on ")[2].split()[0]
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def client(self, user: int, *arguments: object) -> Process:
        token = self.tokens[user % USERS]
        command = [self.rig.binary, *arguments]
        return self.rig.spawn(
            "client", command, EVALMILL_SERVER=self.url, EVALMILL_TOKEN=token
        )

    def command(self, user: int, *arguments: object) -> str:
        return output_of(self.client(user, *arguments))

    def sweep_file(
        self, name: str, benchmark: Table, seed: int, stream: bool = True
    ) -> Path:
        """Writes a sweep of `cot` on a benchmark whose file is in the rig's folder."""
        file = self.rig.folder / f"{name}.toml"
        path = str(benchmark["path"]).rpartition("/")[2]
        file.write_text(
            f"seed = {seed}\nstrategies = ['cot']\n"
            + toml("[[models]]", {"id": "bench/model", **MODEL, "stream": stream})
            + toml("[[benchmarks]]", {**benchmark, "path": path})
        )
        return file

    def page(self, path: str) -> bytes:
        headers = {"Authorization": f"Bearer {self.tokens[0]}"}
        request = urllib.request.Request(self.url + path, headers=headers)
        with self.opener.open(request, timeout=60) as response:
            return bytes(response.read())

    def progress(self) -> list[int]:
        sweeps = json.loads(self.command(0, "status", "--json"))["sweeps"]
        return [sweep["done"] for sweep in sweeps if sweep["state"] == "running"]


def output_of(process: Process) -> str:
    process.finish()
    return process.output.read_text().strip()


def measure(rig: Rig) -> Iterator[Figure]:
    simulator = Simulator(rig, latency_ms=LATENCY_MS)
    limits = {"max_in_flight": CALLS_IN_FLIGHT}
    server = Server(rig, simulator, limits, "--monthly-budget=10000")
    sums, count = rig.sums(ITEMS), rig.scaled(SWEEPS)
    for number in range(count):
        server.command(number, "submit", server.sweep_file(f"s{number}", sums, number))

    looks: dict[str, Callable[[], object]] = {
        "the list of sweeps": lambda: server.page("/"),
        "a sweep's page": lambda: server.page("/sweeps/user0%2Fs0"),
        "/metrics": lambda: server.page("/metrics"),
        "status": lambda: server.command(0, "status"),
    }
    seconds: dict[str, list[float]] = {name: [] for name in looks}
    calls, began = simulator.calls(), time.monotonic()
    for _ in range(LOOKS):
        for name, look in looks.items():
            started = time.monotonic()
            look()
            seconds[name].append(time.monotonic() - started)
        time.sleep(0.5)
    rate = (simulator.calls() - calls) / (time.monotonic() - began)
    done = server.progress()
    require(len(done) == count, f"only {len(done)} of {count} sweeps still ran")
    require(min(done) > 0, "a sweep had no result")

    yield Figure(f"calls of {count} sweeps together", rate, "/s")
    for name, times in seconds.items():
        yield Figure(f"{name}, median", statistics.median(times), "s")
        yield Figure(f"{name}, slowest of {LOOKS}", max(times), "s", ("under", 1))
