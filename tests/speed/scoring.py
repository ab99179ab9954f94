"""`score`, `rescore` and `run` on real replies, and `score` beside Math-Verify."""

import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path

from features import IFEVAL_ROW
from figures import Figure
from peers import installed
from processes import Usage
from rig import RealReplies, Rig, Sweep, published, toml

REPEATS = 40
LONG_REPLIES = 10_000
RECORDED_REPLIES = 5_000

# It prints the CPU seconds that its rows took, without its start.
MATH_VERIFY = """
import json, sys, time
from math_verify import parse, verify
rows = [json.loads(line) for line in open(sys.argv[1])]
began = time.process_time()
for row in rows:
    verify(parse(row["target"]), parse(row["output"]))
print(time.process_time() - began)
"""


def measure(rig: Rig) -> Iterator[Figure]:
    file, repeats = published("scoring/math.jsonl"), rig.scaled(REPEATS)
    rows = len(file.read_bytes().splitlines())
    repeated = rig.path("math")
    with repeated.open("wb") as out:
        out.writelines(itertools.repeat(file.read_bytes(), repeats))
    ours = rows * repeats / score(rig, repeated).cpu_seconds
    python = installed("math-verify") / "python"
    peer = rig.spawn("math-verify", [python, "-c", MATH_VERIFY, file])
    peer.finish()
    theirs = rows / float(peer.output.read_text())
    yield Figure("MATH replies for each CPU second: evalmill", ours, "")
    yield Figure("MATH replies for each CPU second: Math-Verify", theirs, "")
    yield Figure("evalmill over Math-Verify", ours / theirs, "times", ("at least", 200))

    sums = rig.sums(rig.scaled(LONG_REPLIES))
    sweep = Sweep(rig, RealReplies(rig), sums, stream=False)
    sweep.run()
    exported = rig.evalmill("export", sweep.file.stem, f"--state={sweep.state}")
    exported.finish()
    with exported.output.open() as lines:
        megabytes = (
            sum(len(json.loads(line)["output"].encode()) for line in lines) / 1e6
        )
    for name, usage in [
        ("score", score(rig, exported.output)),
        ("rescore", sweep.command("rescore")),
    ]:
        rate = megabytes / usage.seconds
        yield Figure(f"`{name}` on replies of 16 KB", rate, "MB/s", ("at least", 300))
        yield Figure(f"`{name}`: peak memory", usage.peak_mb, "MB")
    usage, cores = run_slow_scorer(rig, exported.output), len(os.sched_getaffinity(0))
    name = f"`run` of a recording under `ifeval`: cores used of {cores}"
    yield Figure(name, usage.cpu_seconds / usage.seconds, "", ("at least", 0.8 * cores))


def run_slow_scorer(rig: Rig, exported: Path) -> Usage:
    """Runs a sweep that makes no call, and has each reply's language detected."""
    rows, sweep = rig.path("recording").with_suffix(".jsonl"), rig.path("sweep")
    with exported.open() as lines, rows.open("w") as file:
        for row in map(json.loads, itertools.islice(lines, RECORDED_REPLIES)):
            row = {"question": row["input"], "output": row["output"], **IFEVAL_ROW}
            print(json.dumps(row), file=file)
    sweep.with_suffix(".toml").write_text(
        toml("[[models]]", {"id": "recorded/model", "path": str(rows)})
        + toml(
            "[[benchmarks]]", {"name": "rules", "path": str(rows), "scorer": "ifeval"}
        )
    )
    return rig.evalmill("run", sweep.with_suffix(".toml"), f"--state={sweep}").finish()


def score(rig: Rig, file: Path) -> Usage:
    return rig.evalmill("score", file).finish()
