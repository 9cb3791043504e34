"""Jobs that stand still, or seem to. The argument names one. Each prints "ready" once it does."""

import ctypes
import os
import queue
import signal
import subprocess
import sys
import threading
import time


def ready():
    print("ready", flush=True)


def in_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def heartbeat():
    while True:
        time.sleep(0.1)


class Checkpoint:
    def __init__(self, mine, theirs, both_hold):
        with mine:
            both_hold.wait()
            sorted([1], key=lambda _: theirs.acquire())  # saves


def log(mine, theirs, both_hold):
    with mine:
        both_hold.wait()
        with theirs:  # logs
            pass


def deadlock():
    first, second, both_hold = threading.Lock(), threading.Lock(), threading.Barrier(3)
    in_thread(heartbeat)
    in_thread(log, second, first, both_hold)
    saver = in_thread(Checkpoint, first, second, both_hold)
    both_hold.wait()
    ready()
    saver.join()  # joins


def full_pipe():
    child = subprocess.Popen(["head", "-c", "1M", "/dev/zero"], stdout=subprocess.PIPE)
    ready()
    child.wait()  # never reads


def lock_twice(_):
    lock = threading.Lock()
    with lock:
        os.write(1, b"ready\n")
        lock.acquire()  # locks again


def pool():
    import multiprocessing

    with multiprocessing.get_context("forkserver").Pool(2) as workers:
        workers.map(lock_twice, [1])  # maps


def threaded_server():
    import socketserver

    requests = queue.Queue()
    server = socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler)
    in_thread(server.serve_forever, 0.2)
    ready()
    requests.get()


def event_loop_server(tick_s=0.1):
    import asyncio

    async def serve():
        await asyncio.start_server(print, "127.0.0.1", 0)
        in_thread(lambda: queue.Queue().get())
        ready()
        while True:
            await asyncio.sleep(tick_s)

    asyncio.run(serve())


def ticking_server():
    event_loop_server(0.004)


def terminal():
    _, keyboard = os.openpty()
    in_thread(os.read, keyboard, 1)
    ready()
    queue.Queue().get()


def slow():
    batches = queue.Queue()

    def produce():
        while True:
            time.sleep(0.7)
            batches.put(1)

    in_thread(produce)
    ready()
    while True:
        batches.get()


def timed_pause():
    ready()
    threading.Event().wait(100)


def busy():
    in_thread(lambda: queue.Queue().get())
    ready()
    any(iter(int, 1))  # spins


def hog():
    """A PyDLL's functions are called with the GIL held."""
    pause = ctypes.PyDLL(None).pause
    ready()
    pause()


if __name__ == "__main__":
    signal.alarm(120)
    globals()[sys.argv[1]]()
