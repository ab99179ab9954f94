"""One ARCA instance on an idle cluster at 200 ms a call, against its critical path."""

import statistics
from collections.abc import Iterator
from typing import Any

from figures import Figure
from rig import Cluster, Rig, Simulator, Sweep

LATENCY_MS = 200
INSTANCES = 10


def measure(rig: Rig) -> Iterator[Figure]:
    simulator, cluster = Simulator(rig, latency_ms=LATENCY_MS), Cluster(rig)
    cluster.staff(simulator, 3)

    def sweep() -> Sweep:
        one_puzzle: dict[str, str | int] = {"name": "game24", "limit": 1}
        return Sweep(rig, simulator, one_puzzle, "arca", cluster=cluster)

    # The broker loads its code during the first sweep.
    sweep().run()
    paths, ratios, overheads = [], [], []
    for _ in range(rig.scaled(INSTANCES)):
        alone = sweep()
        command_seconds = alone.run().usage.seconds
        (row,) = alone.export()
        path = paid_waves(row["trace"]["calls"]) * LATENCY_MS / 1000
        paths.append(path)
        ratios.append(row["seconds"] / path)
        overheads.append(command_seconds - row["seconds"])

    yield Figure(
        f"critical path, median of {len(paths)}", statistics.median(paths), "s"
    )
    for name, ratio in [("median", statistics.median(ratios)), ("worst", max(ratios))]:
        name = f"instance over its critical path, {name}"
        yield Figure(name, ratio, "times", ("at most", 1.15))
    yield Figure(
        "the rest of `evalmill run`, median", statistics.median(overheads), "s"
    )


def paid_waves(calls: list[Any]) -> int:
    """A wave that only repeats earlier calls is answered from the cache, in no time."""
    first_asked: dict[str, int] = {}
    for call in calls:
        first_asked.setdefault(call["key"], call["wave"])
    return len(set(first_asked.values()))
