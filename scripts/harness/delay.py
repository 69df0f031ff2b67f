"""A link to a port on loopback that delays each byte, in a process of its own.

Usage: delay.py PORT TO_PORT ROUND_TRIP_SECONDS
"""

import asyncio
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from servers import free_port

READ_BYTES = 1 << 20
# No more is on its way at once, as under a TCP window.
WINDOW_BYTES = 4 << 20


@contextmanager
def delayed(to_port: int, round_trip: float) -> Iterator[int]:
    port = free_port()
    with subprocess.Popen([sys.executable, __file__, str(port), str(to_port), str(round_trip)]) as link:
        try:
            for _ in range(200):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield port
        finally:
            link.kill()


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, round_trip: float) -> None:
    loop, unacknowledged, has_room = asyncio.get_running_loop(), 0, asyncio.Event()

    def acknowledge(count: int) -> None:
        nonlocal unacknowledged
        unacknowledged -= count
        has_room.set()

    with suppress(OSError):
        while data := await reader.read(READ_BYTES):
            unacknowledged += len(data)
            loop.call_later(round_trip / 2, writer.write, data)
            loop.call_later(round_trip, acknowledge, len(data))
            await writer.drain()
            while unacknowledged >= WINDOW_BYTES:
                has_room.clear()
                await has_room.wait()
    loop.call_later(round_trip / 2, writer.close)


async def serve(port: int, to_port: int, round_trip: float) -> None:
    async def link(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", to_port, limit=READ_BYTES)
        await asyncio.gather(relay(reader, requests, round_trip), relay(answers, writer, round_trip))

    await (await asyncio.start_server(link, "127.0.0.1", port, limit=READ_BYTES)).serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
