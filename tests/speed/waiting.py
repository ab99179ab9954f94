"""Thirty workers wait for four slots, against a provider that takes 1 s."""

import time
from collections.abc import Iterator

from figures import Figure
from rig import Cluster, Rig, Simulator, Sweep

WORKERS = 30
SLOTS = 4
LATENCY_SECONDS = 1
SECONDS = 20


def measure(rig: Rig) -> Iterator[Figure]:
    simulator, cluster = Simulator(rig, latency_ms=LATENCY_SECONDS * 1000), Cluster(rig)
    cluster.staff(simulator, WORKERS)
    limits = {"max_in_flight": SLOTS}
    sweep = Sweep(rig, simulator, rig.sums(2_000), limits=limits, cluster=cluster)
    process = sweep.start()
    process.wait_until(lambda: simulator.calls() >= 4 * SLOTS)

    calls, before = simulator.calls(), cluster.redis_work()
    time.sleep(SECONDS)
    calls, work = simulator.calls() - calls, cluster.redis_work().since(before)
    used = calls * LATENCY_SECONDS / (SLOTS * work.seconds)
    rate = work.commands / work.seconds
    yield Figure("Redis commands a second", rate, "", ("under", 1_500))
    yield Figure("Redis's core", 100 * work.cpu_seconds / work.seconds, "%")
    yield Figure("slots used", 100 * used, "%", ("at least", 90))
    most = simulator.ledger()["max_in_flight"]
    yield Figure("most in flight", most, "", ("at most", SLOTS))
