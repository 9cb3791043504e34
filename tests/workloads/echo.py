"""echo.py N: eight asyncio clients each have N small messages echoed by a server in their loop."""

import asyncio
import sys


async def serve(reader, writer):
    while message := await reader.read(64):
        writer.write(message)
    writer.close()


async def ask(port, count):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for _ in range(count):
        writer.write(b"ping")
        await reader.readexactly(4)
    writer.close()


async def main(count):
    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    port = server.sockets[0].getsockname()[1]
    await asyncio.gather(*(ask(port, count) for _ in range(8)))


asyncio.run(main(int(sys.argv[1])))
