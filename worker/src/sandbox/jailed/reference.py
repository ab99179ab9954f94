"""Compares the code with a reference solution, on a row in EvalPlus's layout."""

from __future__ import annotations

import ast
import gc
import json
import math
import pickle
from collections.abc import Callable, Iterator
from typing import Any

from jailed.extraction import GIVEN, Program, Reply
from jailed.memo import Memo
from jailed.parsing import parse_leniently
from jailed.remote import Subject
from jailed.wording import difference, shown_call

MAX_CALLS_AT_ONCE = 128
# Calls go out once the reference has spent this long on them.
MAX_BATCH_SECONDS = 0.05
MIN_CPU_SECONDS = 2.0
TIMES_THE_REFERENCE = 4
# EvalPlus's limit for all of a task's calls. A slow reference raises it.
MIN_TOTAL_CPU_SECONDS = 60.0
FLOAT_TOLERANCE = 1e-6

# Tasks whose statements leave the order of a result open, or ask only whether it matches.
ANY_ORDER = {
    "Diff",
    "common_in_nested_lists",
    "extract_singly",
    "find_char_long",
    "find_dissimilar",
    "intersection_array",
    "larg_nnum",
    "similar_elements",
}
MATCH_OR_NOT = {"check_str", "text_match_three", "text_starta_endb"}

# A call's CPU seconds, its arguments as a pickle, and what the reference returned.
Case = tuple[float, bytes, Any]


def check(subject: Subject, reply: Reply, tests: Any) -> tuple[int, str | None]:
    """Counts the suites that pass, of the base inputs and the rest, and words a failure."""
    # This process is short-lived, and looking for cycles in large results is slow.
    gc.disable()
    row, memo = json.loads(tests["row"]), tests["memo"]
    name, stub, tolerance = row["entry_point"], row["prompt"], row.get("atol") or 0
    scope: dict[str, Any] = {}
    source = f"{stub}\n{row['canonical_solution']}"
    exec(compile(source, "reference", "exec", dont_inherit=True), scope)  # noqa: S102
    examples = example_arguments(row.get("assertion") or "", name)
    program = Program(reply, {name}, parse_leniently(stub, GIVEN), stub, name)
    try:
        subject.load(program.as_module())
        candidate = subject.get([name]).get(name)
    except BaseException as error:  # noqa: BLE001
        return 0, subject.failure(error)
    if candidate is None or not program.defines({name}):
        return 0, f"the code does not define `{name}`"
    for passed, suite in enumerate(["base_input", "plus_input"]):
        sent: list[Case] = []
        # The reference works on each batch while the code works on the one before.
        for cases in batches(scope[name], restored(row[suite], examples), memo):
            if failure := first_failure(subject, name, sent, tolerance):
                return passed, failure
            total = max(MIN_TOTAL_CPU_SECONDS, 2 * memo.seconds)
            subject.order("call_each", total, candidate, [case[:2] for case in cases])
            sent = cases
        if failure := first_failure(subject, name, sent, tolerance):
            return passed, failure
    return 2, None


def batches(
    reference: Callable[..., object], inputs: Any, memo: Memo
) -> Iterator[list[Case]]:
    """Runs the reference, whose time on each input sets the limit for the code."""
    cases: list[Case] = []
    began = memo.seconds
    for args in inputs:
        # The reference may change its arguments.
        packed = pickle.dumps(args, pickle.HIGHEST_PROTOCOL)
        seconds, expected = memo.call(reference, args)
        limit = max(MIN_CPU_SECONDS, TIMES_THE_REFERENCE * seconds)
        cases.append((limit, packed, expected))
        if len(cases) == MAX_CALLS_AT_ONCE or memo.seconds - began > MAX_BATCH_SECONDS:
            yield cases
            cases, began = [], memo.seconds
    yield cases


def first_failure(
    subject: Subject, name: str, cases: list[Case], tolerance: float
) -> str | None:
    # All answers are read first, since judging one may need the subject again.
    results, failure = [], None
    try:
        for seconds, _, _ in cases:
            results.append(subject.result(seconds))
    except BaseException as error:  # noqa: BLE001
        failure = subject.failure(error)
        subject.stopped = failure
    for at, (_, packed, expected) in enumerate(cases):
        try:
            if at < len(results):
                if is_right(name, packed, results[at], expected, tolerance):
                    continue
                failure = difference(
                    results[at],
                    expected,
                    lambda one, other: one == other or is_close(one, other, tolerance),
                )
        except BaseException as error:  # noqa: BLE001
            failure = subject.failure(error)
        return f"{shown_call(name, pickle.loads(packed), {})}: {failure}"
    return None


def example_arguments(assertions: str, name: str) -> list[Any]:
    """Finds the arguments of each call in MBPP's assertions, with their real types."""
    calls = [
        node for node in ast.walk(ast.parse(assertions)) if isinstance(node, ast.Call)
    ]
    own = [call for call in calls if getattr(call.func, "id", None) == name]
    return [[eval(ast.unparse(arg)) for arg in call.args] for call in own]


def restored(inputs: Any, examples: list[Any]) -> list[list[Any]]:
    """Restores the arguments of each call. Complex numbers make a whole column text."""
    if not examples:
        return list(inputs)
    calls = [list(with_types(args, examples)) for args in inputs]
    for at, example in enumerate(examples[0]):
        is_number = isinstance(example, (int, float, complex))
        if is_number and all(isinstance(args[at], str) for args in calls):
            for args in calls:
                args[at] = complex(args[at]) if "j" in args[at] else float(args[at])
    return calls


def with_types(value: Any, examples: list[Any]) -> Any:
    """Restores the tuples and sets that JSON lost, as examples show."""
    if isinstance(value, dict):
        members = [v for it in examples if isinstance(it, dict) for v in it.values()]
        return {key: with_types(it, members) for key, it in value.items()}
    groups = [it for it in examples if isinstance(it, (list, tuple, set))]
    if not isinstance(value, list) or not groups:
        return value
    anywhere = [member for group in groups for member in group]
    alike = [list(group) for group in groups if len(group) == len(value)]
    if any(isinstance(it, tuple) for it in anywhere) and isinstance(groups[0], tuple):
        # Tuples within tuples may nest to any depth.
        alike, anywhere = [], groups + anywhere
    members_restored = (
        with_types(member, [group[at] for group in alike] or anywhere)
        if isinstance(member, (list, dict))
        else member
        for at, member in enumerate(value)
    )
    return type(groups[0])(members_restored)


def is_right(
    name: str, packed: bytes, got: Any, expected: Any, tolerance: float
) -> bool:
    if name in ANY_ORDER:
        return set(got) == set(expected)
    if name in MATCH_OR_NOT:
        matched = got if isinstance(got, bool) else got is not None
        return matched == (expected is not None)
    if name == "find_zero":
        # Any root will do.
        terms = enumerate(pickle.loads(packed)[0])
        if abs(sum(c * got**power for power, c in terms)) <= tolerance:
            return True
    elif name in OTHER_READINGS and got == OTHER_READINGS[name](*pickle.loads(packed)):
        return True
    return bool(got == expected) or is_close(got, expected, tolerance)


def is_close(got: Any, expected: Any, tolerance: float) -> bool:
    if isinstance(expected, (list, tuple)):
        if type(got) is not type(expected) or len(got) != len(expected):
            return False
        pairs = zip(got, expected, strict=True)
        return all(a == b or is_close(a, b, tolerance) for a, b in pairs)
    if not isinstance(got, (int, float)) or not isinstance(expected, (int, float)):
        return False
    if isinstance(expected, float) and not math.isfinite(expected):
        return math.isnan(expected) and math.isnan(got)
    if not tolerance and not isinstance(expected, float):
        return False
    return abs(got - expected) <= (tolerance or FLOAT_TOLERANCE) + 1e-7 * abs(expected)


def pyramid_by_height(edge: float, height: float) -> int:
    return round(edge**2 + 2 * edge * math.hypot(edge / 2, height))


def distance_of_aligned_digits(one: int, other: int) -> int:
    width = max(len(str(one)), len(str(other)))
    pairs = zip(str(one).zfill(width), str(other).zfill(width), strict=True)
    return sum(abs(int(a) - int(b)) for a, b in pairs)


# Tasks whose statements can be read in a second way.
OTHER_READINGS: dict[str, Callable[..., int]] = {
    "surface_Area": pyramid_by_height,
    "digit_distance_nums": distance_of_aligned_digits,
}
