"""A TCP proxy on loopback, which can be pointed elsewhere or cut off."""

import asyncio
from contextlib import closing, suppress

HOST = "127.0.0.1"


class Relay:
    def __init__(self, target_port):
        self.target_port = target_port  # For new connections.
        self.is_passing = asyncio.Event()  # While it is clear, nothing passes and nothing closes.
        self.is_passing.set()
        self._connections = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, HOST, 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader, writer):
        task = asyncio.create_task(self.join(reader, writer))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    async def join(self, reader, writer):
        with closing(writer), suppress(OSError):
            await self.is_passing.wait()
            answers, onward = await asyncio.open_connection(HOST, self.target_port)
            await asyncio.gather(self._copy(reader, onward), self._copy(answers, writer))

    async def _copy(self, reader, writer):
        with closing(writer), suppress(OSError):
            while True:
                data = await reader.read(2**16)
                await self.is_passing.wait()
                if not data:
                    return
                writer.write(data)
                await writer.drain()
