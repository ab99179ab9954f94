"""The least of HTTP that a provider needs."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable

# Takes a request's body, and gives a status, a media type and a body.
Responder = Callable[[bytes], Awaitable[tuple[int, str, bytes]]]


async def listen(respond: Responder) -> tuple[asyncio.Server, str]:
    """Starts a server on loopback, and gives it with its address."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        ended = contextlib.suppress(asyncio.IncompleteReadError, ConnectionError)
        with contextlib.closing(writer), ended:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                length = re.search(rb"content-length: *(\d+)", head)
                request = await reader.readexactly(int(length[1]) if length else 0)
                status, kind, body = await respond(request)
                fields = f"content-type: {kind}\r\ncontent-length: {len(body)}"
                writer.write(f"HTTP/1.1 {status} -\r\n{fields}\r\n\r\n".encode() + body)
                await writer.drain()

    server = await asyncio.start_server(serve, "127.0.0.1", backlog=10_000)
    return server, f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
