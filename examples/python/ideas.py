"""A method and a scorer of one's own. `evalmill run sweep.toml` runs both."""

import asyncio
import collections
import re
from typing import Any

import evalmill

ENDING = 'End your reply with a line of the form "The final answer is <answer>".'


@evalmill.method
async def debate(
    ctx: evalmill.Context, question: evalmill.Question, rounds: int = 2
) -> str:
    """Draft twice, and let each side answer the other until their answers agree."""
    task = f"{question.text}\n\nWork step by step. {question.format_note} {ENDING}"
    drafts = await asyncio.gather(
        *(ctx.ask(task, temperature=0.7, sample=n, step="draft") for n in range(2))
    )
    for _ in range(rounds):
        if question.same_answer(*map(question.answer_in, drafts)):
            return drafts[0]
        drafts = await asyncio.gather(
            *(rebut(ctx, task, own, other) for own, other in (drafts, drafts[::-1]))
        )
    return await ctx.select(drafts)


async def rebut(
    ctx: evalmill.Context, task: str, own: str, other: str
) -> evalmill.Reply:
    challenge = (
        f"Someone else solved it this way:\n\n{other}\n\n"
        f"Find which of you went wrong, and answer once more.\n\n{task}"
    )
    messages = [
        {"role": "user", "content": task},
        {"role": "assistant", "content": own},
        {"role": "user", "content": challenge},
    ]
    return await ctx.ask(messages, temperature=0.7, step="rebuttal")


@evalmill.scorer
def overlap(output: str, row: dict[str, Any]) -> dict[str, float]:
    """Compare the words of the output's last line with those of the row's reference."""
    given = words(output.strip().rpartition("\n")[2])
    wanted = words(row["reference"])
    shared = (given & wanted).total()
    precision, recall = shared / max(given.total(), 1), shared / max(wanted.total(), 1)
    f1 = 2 * precision * recall / (precision + recall) if shared else 0.0
    return {"f1": f1, "precision": precision, "recall": recall}


def words(text: str) -> collections.Counter[str]:
    return collections.Counter(re.findall(r"\w+", text.lower()))
