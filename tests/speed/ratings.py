"""`evalmill rank` on 1,000,000 votes for 100 models."""

import random
from collections.abc import Iterator

from figures import Figure
from rig import Rig

MODELS, VOTES, VOTES_PER_PROMPT = 100, 1_000_000, 50
POINTS_APART = 5


def measure(rig: Rig) -> Iterator[Figure]:
    draws, count = random.Random(1), rig.scaled(VOTES)
    path = rig.path("votes").with_suffix(".csv")
    with path.open("w") as file:
        print("prompt,first,second,verdict", file=file)
        for number in range(count):
            first, second = draws.sample(range(MODELS), 2)
            chance = 1 / (1 + 10 ** ((second - first) * POINTS_APART / 400))
            verdict = "first" if draws.random() < chance else "second"
            prompt = number // VOTES_PER_PROMPT
            print(f"{prompt},m{first},m{second},{verdict}", file=file)
    usage = rig.evalmill("rank", path, "--json").finish()
    yield Figure(f"{count:,} votes: time", usage.seconds, "s", ("under", 30))
    yield Figure(f"{count:,} votes: CPU", usage.cpu_seconds, "s")
