"""The program's commands as functions, built on the JSON that each prints."""

import contextlib
import json
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from evalmill._program import follow, output_of

if TYPE_CHECKING:
    import pandas

Path = str | os.PathLike[str]
Sweep = Path | Mapping[str, object]

_FINISHED = 0
_INCOMPLETE = {
    3: "is paused; run it again to go on",
    4: "finished, but some instances failed; `results` has their errors",
}


def run(
    sweep: Sweep,
    *,
    name: str | None = None,
    revision: str | None = None,
    budget: float | None = None,
    model: str | Sequence[str] = (),
    limit: int | None = None,
    retry_failed: bool = False,
    fresh: bool = False,
    state: Path | None = None,
) -> dict[str, Any]:
    """Runs or resumes a sweep, and gives its summary.

    `sweep` is a sweep file, or a dict of the same keys. The other arguments are the
    flags of `evalmill run`. With EVALMILL_SERVER set, the sweep is submitted to that
    server and followed. A pause or a failed instance is a warning; bad input raises
    `EvalmillError`.
    """
    flags = _flags(
        name=name,
        revision=revision,
        budget=budget,
        model=model,
        limit=limit,
        retry_failed=retry_failed,
        fresh=fresh,
        state=state,
    )
    command = ["submit", "--wait"] if os.environ.get("EVALMILL_SERVER") else ["run"]
    with _sweep_file(sweep, name) as path:
        arguments = [*command, "--json", *flags, "--", path]
        exit_code, output = follow(arguments, {_FINISHED, *_INCOMPLETE})
    summary: dict[str, Any] = json.loads(output)
    if exit_code != _FINISHED:
        message = f"sweep `{summary['sweep']}` {_INCOMPLETE[exit_code]}"
        warnings.warn(message, stacklevel=2)
    return summary


def plan(
    sweep: Sweep,
    *,
    pilot: int | None = None,
    budget: float | None = None,
    model: str | Sequence[str] = (),
    limit: int | None = None,
    state: Path | None = None,
) -> dict[str, Any]:
    """Checks a sweep and estimates its calls, dollars and time.

    No model is called unless `pilot` asks for that many instances of each cell.
    """
    flags = _flags(
        pilot=pilot,
        budget=budget,
        model=model,
        limit=limit,
        state=state,
    )
    with _sweep_file(sweep, None) as path:
        arguments = ["plan", "--json", *flags, "--", path]
        return dict(json.loads(follow(arguments, {_FINISHED, *_INCOMPLETE})[1]))


def report(name: str, *, state: Path | None = None) -> dict[str, Any]:
    """Gives a sweep's summary: its spend, and each cell's scores and cost."""
    flags = _flags(state=state)
    return dict(json.loads(output_of(["report", "--json", *flags, "--", name])))


def compare(
    name: str,
    first: str,
    second: str,
    *,
    metric: str | None = None,
    state: Path | None = None,
) -> dict[str, Any]:
    """Tests whether two cells differ, item by item. Ids or words pick the cells."""
    flags = _flags(metric=metric, state=state)
    arguments = ["compare", "--json", *flags, "--", name, first, second]
    return dict(json.loads(output_of(arguments)))


def results(
    name: str, *, traces: bool = False, state: Path | None = None
) -> "pandas.DataFrame":
    """Gives a sweep's results, with one row for each instance.

    The columns are those of `evalmill export`. Each parameter and each score also has
    one of its own, such as `params.rounds` and `scores.f1`.
    """
    # Only here, so that a worker's interpreter needs no pandas.
    import pandas

    exported = output_of(["export", *_flags(traces=traces, state=state), "--", name])
    rows = [json.loads(line) for line in exported.split("\n") if line]
    for row in rows:
        for group in ("params", "scores"):
            row |= {f"{group}.{key}": value for key, value in row[group].items()}
    return pandas.DataFrame(rows)


def _flags(**values: object) -> list[str]:
    flags = []
    for name, value in values.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif isinstance(value, Sequence) and not isinstance(value, str):
            flags += [f"{flag}={each}" for each in value]
        elif value is not None and value is not False:
            flags.append(f"{flag}={value}")
    return flags


@contextlib.contextmanager
def _sweep_file(sweep: Sweep, name: str | None) -> Iterator[str]:
    """Gives a sweep's file. That of a dict is in the current folder, like its paths."""
    if not isinstance(sweep, Mapping):
        yield os.fspath(sweep)
        return
    if "name" not in sweep and name is None:
        raise ValueError("a sweep that is given as a dict needs a `name`")
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", dir=".", prefix=".sweep-", suffix=".toml"
    ) as file:
        file.write("\n".join(_toml_pairs(sweep)))
        file.flush()
        yield file.name


def _toml_pairs(table: Mapping[str, object]) -> list[str]:
    given = ((key, value) for key, value in table.items() if value is not None)
    return [f"{_toml(key)} = {_toml(value)}" for key, value in given]


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(_toml_pairs(value)) + "}"
    if isinstance(value, (list, tuple, range)):
        return "[" + ", ".join(map(_toml, value)) + "]"
    # JSON's texts, numbers and booleans are TOML's too, but for a bare DEL.
    text = json.dumps(value, ensure_ascii=False, default=os.fspath)
    return text.replace("\x7f", "\\u007f")
