"""5,000 calls in flight from one worker, against a provider that takes 10 s."""

import time
from collections.abc import Iterator

from figures import Figure
from processes import peak_mb, require
from rig import Cluster, Rig, Simulator, Sweep

SLOTS = 5_000
LATENCY_SECONDS = 10
TURNS = 6


def measure(rig: Rig) -> Iterator[Figure]:
    slots = rig.scaled(SLOTS)
    simulator = Simulator(rig, latency_ms=LATENCY_SECONDS * 1000)
    cluster = Cluster(rig)
    cluster.staff(simulator, 1, f"--slots={slots}")
    sweep = Sweep(rig, simulator, rig.sums(slots * TURNS), cluster=cluster)
    process = sweep.start()

    def middle_of(turn: int) -> float:
        process.wait_until(lambda: simulator.calls() >= slots * (turn - 0.5))
        return time.monotonic()

    # Calls go out in bursts, so a count in a fixed time would be off by up to a turn.
    second, last = middle_of(2), middle_of(TURNS)
    finished, ledger = sweep.finish(process), simulator.ledger()
    require(ledger["calls_billed"] == slots * TURNS, "some calls were made twice")

    whole = TURNS * LATENCY_SECONDS / finished.usage.seconds
    steady = (TURNS - 2) * LATENCY_SECONDS / (last - second)
    yield Figure("most in flight", ledger["max_in_flight"], "", ("at least", slots))
    for name, share in [
        (f"a whole run of {finished.calls:,} calls", whole),
        ("steady state", steady),
    ]:
        name = f"share of the ideal rate: {name}"
        yield Figure(name, share * 100, "%", ("at least", 90))
    yield Figure("peak memory: worker", peak_mb(cluster.workers[0].pid), "MB")
    yield Figure("peak memory: coordinator", finished.usage.peak_mb, "MB")
