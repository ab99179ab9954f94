"""Each method and scorer on long replies, and each command and page on what it stored."""

import html
import json
import re
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from figures import Figure
from growth import MAX_GROWTH, serve
from processes import Usage, require
from rig import MAX_TOKENS, ROOT, RealReplies, Rig, Simulator, toml

# Nobody should wait longer than this for a page of a large sweep.
MAX_PAGE_MS = 1_000
ROW = {
    "reference": "The sum is as the question gives it.",
    "instruction_id_list": ["punctuation:no_comma", "language:response_language"],
    "kwargs": [{}, {"language": "en"}],
}
IDEAS = "ideas.py"


@dataclass(frozen=True)
class Feature:
    """A sweep. `real` answers with real working, and the simulator plays any other model."""

    items: int
    strategy: str = "cot"
    models: tuple[str, ...] = ("real/model",)
    benchmark: dict[str, object] = field(default_factory=lambda: {"scorer": "number"})


def method(items: int, name: str) -> Feature:
    return Feature(items, name, ("simulated/small",))


def scorer(items: int, name: str, **keys: object) -> Feature:
    return Feature(items, benchmark={"scorer": name, **keys})


JUDGE = "simulated/judge"
FEATURES = {
    "self-consistency": Feature(40, "self-consistency"),
    "self-refine": method(60, "self-refine"),
    "stot": method(3, "stot"),
    "ctot": method(3, "ctot"),
    "bot": method(1, "bot"),
    "arca": method(2, "arca"),
    "iself-discover": method(50, "iself-discover"),
    "a Python method": Feature(100, f"{IDEAS}:debate"),
    "math": scorer(200, "math"),
    "exact": scorer(200, "exact"),
    "contains": scorer(200, "contains"),
    "ifeval": scorer(200, "ifeval"),
    "a Python scorer": scorer(200, f"{IDEAS}:overlap"),
    "a model's grade": scorer(100, "model", judge=JUDGE),
    "rubric": scorer(100, "rubric", judge=JUDGE, rubric="Is it clear?"),
    "arena": Feature(
        30,
        "plain",
        ("real/one", "real/two", "real/three"),
        {"scorer": "arena", "judge": JUDGE},
    ),
}
COMMANDS = (
    "report",
    "report --by=target",
    "items",
    "rescore",
    "export --traces",
    "export --format=csv",
    "export --format=parquet",
    "export --format=inspect",
)


def measure(rig: Rig) -> Iterator[Figure]:
    providers = {"real": RealReplies(rig), "simulated": Simulator(rig)}
    ideas = (ROOT / "examples/python" / IDEAS).read_text()
    (rig.folder / IDEAS).write_text(ideas)
    for name, feature in FEATURES.items():
        few, many = (
            write_sweep(rig, providers, feature, rig.scaled(feature.items) * factor)
            for factor in (1, 10)
        )
        (small, _), (large, calls) = run(rig, few), run(rig, many)
        title = f"{name} ({calls:,} calls)"
        yield Figure(f"{title}: CPU of a call", large.cpu_seconds * 1000 / calls, "ms")
        growth = large.cpu_seconds / small.cpu_seconds
        yield Figure(f"{title}: growth", growth, "times", ("at most", MAX_GROWTH))
        costs = {command: read(rig, many, command).cpu_seconds for command in COMMANDS}
        dearest = max(costs, key=costs.__getitem__)
        share = costs[dearest] / large.cpu_seconds
        yield Figure(f"{name}: `{dearest}`, the dearest, over `run`", share, "times")
        visited = list(pages(rig, many))
        milliseconds, page = max(visited)
        title = f"{name}: {page}, the slowest of {len(visited)} pages"
        yield Figure(title, milliseconds, "ms", ("under", MAX_PAGE_MS))


def write_sweep(
    rig: Rig, providers: dict[str, Simulator], feature: Feature, items: int
) -> Path:
    sums = rig.sums(items)
    questions = Path(str(sums["path"]))
    rows = map(json.loads, questions.read_text().splitlines())
    questions.write_text("".join(json.dumps(row | ROW) + "\n" for row in rows))
    text = f"strategies = ['{feature.strategy}']\n"
    for name, provider in providers.items():
        table = {"kind": "openai", "base_url": f"{provider.url}/v1"}
        text += toml(f"[providers.{name}]", table)
    roles = [("models", model) for model in feature.models]
    roles += [("judges", JUDGE)] if "judge" in feature.benchmark else []
    for role, model in roles:
        settings = {"id": model, "max_tokens": MAX_TOKENS, "stream": False}
        text += toml(f"[[{role}]]", settings) + "price = { input = 2, output = 10 }\n"
    file = rig.path("sweep").with_suffix(".toml")
    file.write_text(text + toml("[[benchmarks]]", {**sums, **feature.benchmark}))
    return file


def state(sweep: Path) -> str:
    return f"--state={sweep.with_suffix('')}"


def run(rig: Rig, sweep: Path) -> tuple[Usage, int]:
    """Runs a sweep, and counts its calls."""
    process = rig.evalmill("run", sweep, "--json", state(sweep))
    usage, summary = process.finish(), json.loads(process.output.read_bytes())
    require(not summary["failures"], f"instances failed: {summary['failures']}")
    return usage, summary["calls_paid"]


def read(rig: Rig, sweep: Path, command: str) -> Usage:
    name, *flags = command.split()
    process = rig.evalmill(name, sweep.stem, *flags, state(sweep))
    usage = process.finish()
    process.output.unlink()
    return usage


def pages(rig: Rig, sweep: Path) -> Iterator[tuple[float, str]]:
    """Follows one link to each of a sweep's pages, and gives its milliseconds and name."""
    server, url = serve(rig, sweep.with_suffix(""))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    home = f"/sweeps/{sweep.stem}"
    links, seen = [home], {home}
    for link in links:
        began = time.monotonic()
        page = opener.open(url + link, timeout=600).read().decode()
        name = link.partition("?")[0].removeprefix(home) or "/"
        yield (time.monotonic() - began) * 1000, name
        for found in re.findall(r'href="([^"]*)', page):
            found = html.unescape(found).partition("#")[0]
            path = found.partition("?")[0]
            if path.startswith(home) and path not in seen:
                seen.add(path)
                links.append(found)
    server.stop()
