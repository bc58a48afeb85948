"""Passes connections to one port of loopback on to another, late: delay.py FROM TO SECONDS.

Not every kernel has netem.
"""

import asyncio
import contextlib
import sys


async def pass_on(reader, writer, seconds):
    loop = asyncio.get_running_loop()
    queue = asyncio.Queue(64)

    async def read():
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                await queue.put((loop.time() + seconds, data))
        await queue.put((0, b""))

    reading = asyncio.create_task(read())
    with contextlib.suppress(OSError):
        while (item := await queue.get())[1]:
            await asyncio.sleep(item[0] - loop.time())
            writer.write(item[1])
            await writer.drain()
    reading.cancel()
    writer.close()


async def main(source, target, seconds):
    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(
            pass_on(reader, far_writer, seconds), pass_on(far_reader, writer, seconds)
        )

    server = await asyncio.start_server(serve, "127.0.0.1", source)
    print("ready", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
