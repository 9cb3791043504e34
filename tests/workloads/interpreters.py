"""Threads, tasks and sub-interpreters. Usage: interpreters.py threads|tasks|sub|stuck"""

import asyncio
import sys
import threading
import time

WORK = """
import time
kept = [str(i).rjust(400) for i in range(200_000)]
def in_sub_interpreter():
    end = time.thread_time() + 0.5
    while time.thread_time() < end:
        sum(range(3000))
in_sub_interpreter()
"""


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(3000):  # spins
            pass


def threads():
    names = ["größe-loader", "a name that is longer than the kernel's"]
    workers = [threading.Thread(target=spin, args=(0.3,), name=name) for name in names]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


async def take_turns(seconds):
    for _ in range(10):
        spin(seconds / 10)
        await asyncio.sleep(0)


async def unnamed():
    await take_turns(0.2)


async def tasks():
    await asyncio.gather(asyncio.create_task(take_turns(0.6), name="indexer"), unnamed())


async def fetch(event):
    await event.wait()  # awaits


async def handle(event):
    await fetch(event)


async def stuck():
    event = asyncio.Event()
    waiting = [asyncio.create_task(handle(event), name="first"), asyncio.create_task(handle(event))]
    threading.Thread(target=time.sleep, args=(60,), name="watchdog", daemon=True).start()
    await asyncio.sleep(0)
    print("ready", flush=True)
    await asyncio.gather(*waiting)


def sub():
    if sys.version_info >= (3, 13):
        import _interpreters as interpreters
    else:
        import _xxsubinterpreters as interpreters
    interpreter = interpreters.create()
    interpreters.run_string(interpreter, WORK)
    spin(0.5)
    print("ready", flush=True)
    sys.stdin.readline()
    interpreters.destroy(interpreter)


result = globals()[sys.argv[1]]()
if result:
    asyncio.run(result)
