"""`score`, `rescore` and `run` on real replies, and `score` beside Math-Verify."""

import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path

from figures import Figure
from peers import installed
from processes import Usage
from rig import RealReplies, Rig, Sweep, published, toml

REPEATS = 40
LONG_REPLIES = 10_000
RECORDED_REPLIES = LONG_REPLIES // 2
# Each of these rules of IFEval reads the whole reply.
SLOW_RULES = {
    "instruction_id_list": [
        "language:response_language",
        "length_constraints:number_sentences",
        "length_constraints:number_words",
        "change_case:capital_word_frequency",
    ],
    "kwargs": [
        {"language": "en"},
        {"relation": "less than", "num_sentences": 10},
        {"relation": "less than", "num_words": 300},
        {"capital_relation": "at least", "capital_frequency": 5},
    ],
}
PYTHON_SECONDS = 0.005
# Under a limit on CPU, Linux advances `process_time` only at each tick.
PYTHON_SCORER = f"""
import time, evalmill
@evalmill.scorer
def spin(output):
    end = time.thread_time() + {PYTHON_SECONDS}
    while time.thread_time() < end: pass
    return True
"""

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
    yield from cores_used(rig, exported.output)


def cores_used(rig: Rig, exported: Path) -> Iterator[Figure]:
    """Divides the CPU that a slow scorer adds to a sweep by the time that it adds."""
    rows = rig.path("recording").with_suffix(".jsonl")
    count = rig.scaled(RECORDED_REPLIES)
    with exported.open() as lines, rows.open("w") as file:
        for row in map(json.loads, itertools.islice(lines, count)):
            row = {"question": row["input"], "output": row["output"], **SLOW_RULES}
            print(json.dumps(row), file=file)
    (rig.folder / "slow.py").write_text(PYTHON_SCORER)
    bare, built_in, python = (
        run_recording(rig, rows, scorer)
        for scorer in ("none", "ifeval", "slow.py:spin")
    )
    cores = len(os.sched_getaffinity(0))
    for name, usage, cpu_seconds in [
        ("`ifeval`", built_in, built_in.cpu_seconds - bare.cpu_seconds),
        # A sandboxed process's CPU is not counted as its parent's.
        ("Python", python, count * PYTHON_SECONDS),
    ]:
        used = cpu_seconds / (usage.seconds - bare.seconds)
        name = f"`run`: cores of {cores} used by a slow scorer, {name}"
        yield Figure(name, used, "", ("at least", 0.8 * cores))


def run_recording(rig: Rig, rows: Path, scorer: str) -> Usage:
    sweep = rig.path("sweep")
    sweep.with_suffix(".toml").write_text(
        toml("[[models]]", {"id": "recorded/model", "path": str(rows)})
        + toml("[[benchmarks]]", {"name": "rules", "path": str(rows), "scorer": scorer})
    )
    return rig.evalmill("run", sweep.with_suffix(".toml"), f"--state={sweep}").finish()


def score(rig: Rig, file: Path) -> Usage:
    return rig.evalmill("score", file).finish()
