"""Write evalmill methods and scorers in Python, run sweeps and read their results."""

from evalmill._commands import compare, plan, report, results, run
from evalmill._context import Context, Message, Reply
from evalmill._decorators import method, scorer
from evalmill._program import EvalmillError
from evalmill._question import Question

__all__ = [
    "Context",
    "EvalmillError",
    "Message",
    "Question",
    "Reply",
    "compare",
    "method",
    "plan",
    "report",
    "results",
    "run",
    "scorer",
]
