#!/usr/bin/env python3
"""Measures evalmill's speed against the simulator, on Linux. Use a quiet machine.

EVALMILL_BIN names a binary to use in place of a release build, and EVALMILL_TEST_SHARED
the folder of real replies. Other people's tools are installed under target/speed.
The exit code is 1 if a scenario could not be measured; a missed target is only reported.
"""

import argparse
import json
import multiprocessing
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import cluster
import code_tests
import episode_cache
import episodes
import fairness
import features
import fleet
import growth
import images
import in_flight
import latency
import long_replies
import million
import peer
import python_method
import rate_limit
import ratings
import reports
import scoring
import server_api
import team
import waiting
import wide
from figures import Figure
from processes import Unmeasurable
from rig import ROOT, TARGET, Rig

SCENARIOS: dict[str, Callable[[Rig], Iterator[Figure]]] = {
    "peer": peer.measure,
    "scoring": scoring.measure,
    "code": code_tests.measure,
    "reports": reports.measure,
    "growth": growth.measure,
    "features": features.measure,
    "server": server_api.measure,
    "python": python_method.measure,
    "episodes": episodes.measure,
    "episode-cache": episode_cache.measure,
    "cluster": cluster.measure,
    "long-replies": long_replies.measure,
    "images": images.measure,
    "wide": wide.measure,
    "in-flight": in_flight.measure,
    "latency": latency.measure,
    "million": million.measure,
    "fairness": fairness.measure,
    "rate-limit": rate_limit.measure,
    "ratings": ratings.measure,
    "waiting": waiting.measure,
    "fleet": fleet.measure,
    "team": team.measure,
}


def main() -> int:
    arguments = parse_arguments()
    for ending in signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, signal.default_int_handler)
    binary = find_binary()
    results: dict[str, dict[str, object]] = {}
    record = {**circumstances(binary), "scale": arguments.scale, "scenarios": results}
    print(f"{record['version']}, {record['cores']} cores, a simulated provider")
    if arguments.scale != 1:
        print(f"The scale is {arguments.scale:g}; the targets are meant for 1.")
    for name in arguments.scenarios or SCENARIOS:
        # Linux counts a parent's memory in its child's peak, so no scenario may leave any to the next.
        with multiprocessing.get_context("fork").Pool(1) as own:
            results[name] = own.apply(run_scenario, (name, binary, arguments.scale))
            own.close()
            own.join()
        if arguments.json:
            arguments.json.write_text(json.dumps(record, indent=2) + "\n")
    return int(any("error" in result for result in results.values()))


def run_scenario(name: str, binary: Path, scale: float) -> dict[str, object]:
    print(f"\n{name}: {about(name)}", flush=True)
    # Not the system's temporary folder, which may be in memory and make writes look free.
    (TARGET / "speed").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=TARGET / "speed"))
    figures: list[dict[str, object]] = []
    result: dict[str, object] = {"load_before": os.getloadavg()[0], "figures": figures}
    started = time.monotonic()
    try:
        with ExitStack() as cleanup:
            for figure in SCENARIOS[name](Rig(binary, scale, folder, cleanup)):
                print(figure.line(), flush=True)
                figures.append(figure.record())
    except (Unmeasurable, OSError, subprocess.CalledProcessError) as error:
        print(f"  NOT MEASURED: {error}\n  Its files are in {folder}")
        result["error"] = str(error)
    finally:
        if "error" not in result:
            shutil.rmtree(folder)
    seconds = time.monotonic() - started
    print(f"  ({seconds:.0f} s; load average {result['load_before']:.1f} before)")
    return result | {"seconds": seconds}


def parse_arguments() -> argparse.Namespace:
    listing = "".join(f"\n  {name:<14}{about(name)}" for name in SCENARIOS)
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"scenarios:{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: all")
    parser.add_argument(
        "--scale", type=float, default=1.0, help="shrink the counts, as with 0.1"
    )
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="also write the figures here"
    )
    arguments = parser.parse_args()
    for name in set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"there is no scenario {name}; choose from {', '.join(SCENARIOS)}")
    if not 0 < arguments.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"there is no folder {arguments.json.parent} for --json")
    return arguments


def about(name: str) -> str:
    return str(sys.modules[SCENARIOS[name].__module__].__doc__)


def find_binary() -> Path:
    if given := os.environ.get("EVALMILL_BIN"):
        found = shutil.which(given)
        if found is None:
            sys.exit(f"EVALMILL_BIN names {given}, which is not a program")
        return Path(found).resolve()
    subprocess.check_call(["cargo", "build", "--release", "--locked"], cwd=ROOT)
    return TARGET / "release/evalmill"


def circumstances(binary: Path) -> dict[str, object]:
    return {
        "version": subprocess.check_output([binary, "--version"], text=True).strip(),
        "at": datetime.now(UTC).isoformat(timespec="seconds"),
        "system": platform.platform(),
        "cores": len(os.sched_getaffinity(0)),
        "simulated": True,
    }


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
