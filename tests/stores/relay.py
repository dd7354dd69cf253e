"""A network that can fail, between clients and a server on loopback."""

import asyncio
from contextlib import suppress


class Relay:
    def __init__(self, server):
        self._server = server
        self._writers = set()
        self._silenced = set()

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._join, "127.0.0.1", 0)
        self.port = self._listener.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        self.cut()

    def url(self, database):
        return self._server.url(database).replace(f":{self._server.port}/", f":{self.port}/")

    def lose_replies(self):
        """The connections that are open hear nothing more. New ones work."""
        self._silenced = set(self._writers)

    def cut(self):
        """Drop every connection. New ones work."""
        for writer in self._writers:
            writer.transport.abort()

    async def _join(self, requests, client):
        with suppress(OSError, asyncio.CancelledError):
            replies, server = await asyncio.open_connection("127.0.0.1", self._server.port)
            await asyncio.gather(
                self._carry(requests, server, is_reply=False),
                self._carry(replies, client, is_reply=True),
            )
        client.close()

    async def _carry(self, reader, writer, is_reply):
        self._writers.add(writer)
        try:
            while (data := await reader.read(65_536)) and not writer.is_closing():
                if not (is_reply and writer in self._silenced):
                    writer.write(data)
        finally:
            self._writers.discard(writer)
            writer.close()
