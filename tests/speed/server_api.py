"""A sweep of real replies and its commands through a team's server, beside the same alone."""

from collections.abc import Iterator

from figures import Figure
from growth import MAX_GROWTH
from processes import cpu_seconds
from rig import RealReplies, Rig, Sweep
from team import Server

ITEMS = 1_000
COMMANDS = "report", "export"


def measure(rig: Rig) -> Iterator[Figure]:
    provider = RealReplies(rig)
    server = Server(rig, provider, {})

    def served(*arguments: object) -> float:
        """Gives the CPU seconds of the server and its client together."""
        before = cpu_seconds(server.process.pid)
        client = server.client(0, *arguments).finish().cpu_seconds
        return client + cpu_seconds(server.process.pid) - before

    costs: list[dict[str, float]] = []
    for factor in 1, 10:
        name, sums = f"times-{factor}", rig.sums(rig.scaled(ITEMS) * factor)
        file = server.sweep_file(name, sums, seed=factor, stream=False)
        costs.append({"run": served("submit", file, "--wait")})
        costs[-1] |= {command: served(command, name) for command in COMMANDS}

    sweep = Sweep(rig, provider, sums, stream=False)
    alone = {"run": sweep.run().usage} | {it: sweep.command(it) for it in COMMANDS}
    few, many = costs
    for what, seconds in many.items():
        ratio = seconds / alone[what].cpu_seconds
        yield Figure(f"{what} ({seconds:.2f} s): CPU over no server's", ratio, "times")
        growth = seconds / max(few[what], 0.01)
        yield Figure(f"{what}: growth", growth, "times", ("at most", MAX_GROWTH))
