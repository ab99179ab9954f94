"""A sweep of 100 calls at 200 ms, alone and behind one of 100,000, on three workers."""

import statistics
from collections.abc import Iterator

from figures import Figure
from processes import require
from rig import Cluster, Rig, Simulator, Sweep, Table

SMALL, LARGE = 100, 100_000
REPEATS = 3
# The large sweep has filled its queues once it has made this many seconds of calls.
HEAD_START_SECONDS = 3

# With no limit the two compete for the machine; with one, for the provider.
CASES: dict[str, Table] = {
    "no limit": {},
    "50 requests a second": {"requests_per_minute": 3_000},
}


def measure(rig: Rig) -> Iterator[Figure]:
    cluster = Cluster(rig)
    for name, limits in CASES.items():
        alone, behind = race(rig, cluster, limits)
        ratio = behind / alone
        yield Figure(f"{name}: alone, median", alone, "s")
        yield Figure(f"{name}: behind, median", behind, "s")
        yield Figure(f"{name}: behind over alone", ratio, "times", ("at most", 3))


def race(rig: Rig, cluster: Cluster, limits: Table) -> tuple[float, float]:
    simulator = Simulator(rig, latency_ms=200)
    cluster.staff(simulator, 3)
    few, many = rig.sums(SMALL), rig.sums(rig.scaled(LARGE))

    def small_seconds() -> float:
        sweep = Sweep(rig, simulator, few, limits=limits, cluster=cluster)
        finished = sweep.finish(sweep.start())
        require(finished.calls == SMALL, f"the small sweep made {finished.calls} calls")
        return finished.usage.seconds

    # The broker loads its code during the first sweep.
    small_seconds()
    alone = statistics.median(small_seconds() for _ in range(REPEATS))

    before = simulator.calls()
    large = Sweep(rig, simulator, many, limits=limits, cluster=cluster).start()
    large.wait_until(lambda: simulator.calls() > before)
    until = simulator.ledger()["last_accepted_at"] + HEAD_START_SECONDS
    large.wait_until(lambda: simulator.ledger()["last_accepted_at"] > until)
    behind = statistics.median(small_seconds() for _ in range(REPEATS))
    require(large.is_running(), "the large sweep ended first; raise the scale")
    large.stop()
    return alone, behind
