"""A provider whose every reply a scenario writes, on a thread of this process."""

import asyncio
import json
import resource
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from rig import Rig, toml
from serving import listen

Json = dict[str, Any]
PRICE = "price = { input = 2.0, output = 10.0 }\n"


class StandIn:
    """Answers each request's body with a whole reply, in any format."""

    def __init__(self, rig: Rig, answer: Callable[[bytes], Awaitable[Json]]) -> None:
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self.answer, self.calls, loop = answer, 0, asyncio.new_event_loop()
        server, url = loop.run_until_complete(listen(self.respond))
        self.url = f"{url}/v1"
        threading.Thread(target=loop.run_forever, daemon=True).start()
        rig.cleanup.callback(loop.call_soon_threadsafe, server.close)

    async def respond(self, request: bytes) -> tuple[int, str, bytes]:
        try:
            status, reply = 200, await self.answer(request)
        except Exception as error:  # noqa: BLE001
            # This status stops the run, where others would be retried.
            status, reply = 401, {"error": {"message": repr(error)}}
        self.calls += 1
        return status, "application/json", json.dumps(reply).encode()

    def tables(self, model: str, in_flight: int = 64) -> str:
        """Gives a sweep a `PROVIDER/MODEL` that is served here, and `users/customer`."""
        shared = {"base_url": self.url, "max_in_flight": in_flight, "api_key_env": ""}
        return (
            toml(f"[providers.{model.partition('/')[0]}]", shared)
            + toml("[providers.users]", shared)
            + toml("[[models]]", {"id": model, "stream": False})
            + PRICE
            + toml("[[judges]]", {"id": "users/customer", "stream": False})
            + PRICE
        )


def chat_reply(text: str | None, calls: Sequence[Mapping[str, Any]] = ()) -> Json:
    """Writes a reply in OpenAI's format. A call has an `id`, a `name` and `arguments`."""
    message: Json = {"role": "assistant", "content": text}
    for call in calls:
        function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
        written = {"id": call["id"], "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(written)
    finish = "tool_calls" if calls else "stop"
    return {
        "id": "reply",
        "object": "chat.completion",
        "created": 0,
        "model": "stand-in",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
    }


def messages_reply(text: str | None, calls: Sequence[Mapping[str, Any]]) -> Json:
    """Writes the same in Anthropic's format."""
    blocks: list[Json] = [{"type": "text", "text": text}] if text else []
    blocks += [
        {"type": "tool_use", "id": c["id"], "name": c["name"], "input": c["arguments"]}
        for c in calls
    ]
    return {
        "type": "message",
        "model": "stand-in",
        "content": blocks,
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": 100, "output_tokens": 20},
    }
