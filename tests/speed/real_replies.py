"""A provider that answers sums at once, with 16 KB of real models' working.

The working is joined from the MATH replies in the file that is named, and no two replies
are the same. A stream has about 4,000 events. It prints its address, and `/ledger`
counts its calls.
"""

import asyncio
import json
import random
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from serving import listen

REPLY_BYTES = 16_000
CHARACTERS_PER_EVENT = 4
HEAD = '{"id":"c","created":0,"model":"model","object":'
USAGE = '"usage":{"prompt_tokens":60,"completion_tokens":4000,"total_tokens":4060}'


@dataclass(frozen=True)
class Passage:
    """Some text, ready to be sent either way."""

    escaped: bytes
    events: bytes

    @staticmethod
    def of(text: str) -> "Passage":
        starts = range(0, len(text), CHARACTERS_PER_EVENT)
        deltas = (json.dumps(text[at : at + CHARACTERS_PER_EVENT]) for at in starts)
        events = (event(f'"delta":{{"content":{delta}}}') for delta in deltas)
        return Passage(json.dumps(text)[1:-1].encode(), b"".join(events))


def event(choice: str, rest: str = "") -> bytes:
    choices = f'"choices":[{{"index":0,{choice}}}]'
    return f'data: {HEAD}"chat.completion.chunk",{choices}{rest}}}\n\n'.encode()


def real_lines(file: Path) -> list[str]:
    """Lists the lines of real replies, each with its line break."""
    rows = map(json.loads, file.read_text().splitlines())
    return [line + "\n" for row in rows for line in row["output"].splitlines()]


class Provider:
    def __init__(self, file: Path) -> None:
        lines = real_lines(file)
        # Short passages, so that replies share little that a store could keep once.
        texts = ("".join(lines[at : at + 4]) for at in range(0, len(lines), 4))
        self.passages = [Passage.of(text) for text in texts if len(text) < 1_000]
        self.random, self.calls = random.Random(0), 0

    def reply(self, body: bytes) -> tuple[str, bytes]:
        self.calls += 1
        request = json.loads(body)
        question = json.dumps(request["messages"][-1]["content"])
        left, right = re.findall(r"(\d+) \+ (\d+)", question)[-1]
        passages, size = [], 0
        while size < REPLY_BYTES:
            passages.append(self.random.choice(self.passages))
            size += len(passages[-1].escaped)
        passages.append(Passage.of(f"\nThe final answer is {int(left) + int(right)}"))
        if request.get("stream"):
            start = event('"delta":{"role":"assistant","content":""}')
            end = event('"delta":{},"finish_reason":"stop"', f",{USAGE}")
            events = [start, *(it.events for it in passages), end, b"data: [DONE]\n\n"]
            return "text/event-stream", b"".join(events)
        before = f'{HEAD}"chat.completion","choices":[{{"index":0,'
        before += '"finish_reason":"stop","message":{"role":"assistant","content":"'
        text = b"".join(it.escaped for it in passages)
        return "application/json", before.encode() + text + f'"}}}}],{USAGE}}}'.encode()

    async def respond(self, request: bytes) -> tuple[int, str, bytes]:
        if not request:
            return 200, "text/plain", b'{"calls_billed":%d}' % self.calls
        return 200, *self.reply(request)


async def main() -> None:
    server, url = await listen(Provider(Path(sys.argv[1])).respond)
    print(url, flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
