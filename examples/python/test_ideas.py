"""Unit tests of a method and a scorer, with no model. Run them with `pytest`."""

import pytest
from ideas import debate, overlap

from evalmill.testing import ScriptedContext

QUESTION = "What is 3 times 6?"


def test_drafts_that_agree_end_the_debate() -> None:
    ctx = ScriptedContext(["The final answer is 18", "So it is 18.0"])
    assert ctx.run(debate, QUESTION) == "The final answer is 18"
    assert [call.sample for call in ctx.calls] == [0, 1]


def test_each_side_is_shown_the_other() -> None:
    ctx = ScriptedContext(["It is 17", "It is 18", "You are right: 18", "Still 18"])
    assert ctx.run(debate, QUESTION) == "You are right: 18"
    assert "It is 18" in ctx.calls[2].prompt
    assert "It is 17" in ctx.calls[3].prompt


def test_a_judge_settles_what_the_rounds_do_not() -> None:
    ctx = ScriptedContext(["It is 17", "It is 18"] * 2, select=max)
    assert ctx.run(debate, QUESTION, rounds=1) == "It is 18"


def test_overlap_counts_shared_words() -> None:
    scores = overlap("Let me see.\nIt is 18", {"reference": "18 pens"})
    assert scores == pytest.approx({"f1": 0.4, "precision": 1 / 3, "recall": 0.5})
