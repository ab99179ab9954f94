"""Each command and page at ten times the rows, the turns and the sweeps."""

import json
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

from figures import Figure
from processes import Process, Usage, cpu_seconds, peak_mb
from rig import RealReplies, Rig, Simulator, Sweep, Table, wait_for_log

ROWS, TURNS, CONVERSATIONS, SWEEPS = 2_000, 10, 20, 20
# Ten times the job may take a little more than ten times as long, as caches overflow.
MAX_GROWTH = 12.5
LOOKS = 5

Costs = dict[str, Usage]


def measure(rig: Rig) -> Iterator[Figure]:
    provider = RealReplies(rig)
    jobs: dict[str, Callable[[int], Costs]] = {
        "rows": lambda factor: one_sweep(
            rig, provider, rig.sums(rig.scaled(ROWS) * factor)
        ),
        "turns": lambda factor: one_sweep(rig, provider, chats(rig, TURNS * factor)),
        "sweeps": lambda factor: many_sweeps(
            rig, provider, rig.scaled(SWEEPS) * factor
        ),
    }
    for what, job in jobs.items():
        few, many = job(1), job(10)
        for name, usage in many.items():
            title = (
                f"{what}, {name} ({usage.cpu_seconds:.2f} s, {usage.peak_mb:.0f} MB)"
            )
            growth = usage.cpu_seconds / max(few[name].cpu_seconds, 0.01)
            # Each turn sends all the earlier ones again, so the requests' bytes grow by the square.
            bound = MAX_GROWTH * (10 if (what, name) == ("turns", "run") else 1)
            yield Figure(f"{title}: CPU", growth, "times", ("at most", bound))


def chats(rig: Rig, turns: int) -> Table:
    path = rig.path("chats").with_suffix(".jsonl")
    with path.open("w") as file:
        for chat in range(rig.scaled(CONVERSATIONS)):
            asked = [f"What is {chat} + {turn}?" for turn in range(turns)]
            print(json.dumps({"turns": asked, "answer": chat + turns - 1}), file=file)
    return {"name": "chats", "path": str(path), "turns": "turns", "scorer": "number"}


def one_sweep(rig: Rig, provider: Simulator, benchmark: Table) -> Costs:
    sweep = Sweep(rig, provider, benchmark, "plain", stream=False)
    costs = {"run": sweep.run().usage, "run again": sweep.finish(sweep.start()).usage}
    for command in COMMANDS:
        costs[command] = sweep.command(*command.split())
    name = sweep.file.stem
    return costs | pages(rig, sweep, "/", f"/sweeps/{name}", "/metrics")


COMMANDS = (
    "status",
    "report",
    "report --format=html",
    "export",
    "export --traces",
    "rescore",
)


def many_sweeps(rig: Rig, provider: Simulator, count: int) -> Costs:
    sweep = Sweep(rig, provider, rig.sums(50), stream=False)
    for number in range(count):
        last = sweep.finish(sweep.start(f"--name=night-{number}")).usage
    state = f"--state={sweep.state}"
    costs = {
        "one more run": last,
        "status": rig.evalmill("status", state).finish(),
        "trend": rig.evalmill("trend", "night-*", state).finish(),
    }
    return costs | pages(rig, sweep, "/", "/metrics")


def serve(rig: Rig, state: Path) -> tuple[Process, str]:
    """Serves the pages of a state folder, and gives their address."""
    server = rig.evalmill("serve", "--listen=127.0.0.1:0", f"--state={state}")
    wait_for_log(server, "http://")
    address = server.log.read_text().partition("http://")[2].split()[0]
    return server, f"http://{address.rstrip('/')}"


def pages(rig: Rig, sweep: Sweep, *paths: str) -> Costs:
    server, url = serve(rig, sweep.state)
    opener, costs = urllib.request.build_opener(urllib.request.ProxyHandler({})), {}
    for path in paths:
        began, before = time.monotonic(), cpu_seconds(server.pid)
        for _ in range(LOOKS):
            opener.open(url + path, timeout=600).read()
        used = cpu_seconds(server.pid) - before
        name = path.replace(sweep.file.stem, "NAME")
        costs[f"{LOOKS} of {name}"] = Usage(
            time.monotonic() - began, used, peak_mb(server.pid)
        )
    server.stop()
    return costs
