"""Jobs of several threads or processes, each with one planted cause of slowness.

    causes.py MODE [fixed]

Each prints how long its work took, as elapsed=, and how much of that it spent on the cause, as
planted=, in nanoseconds. With "fixed", it follows the advice for that cause.
"""

import asyncio
import concurrent.futures
import contextlib
import gc
import multiprocessing
import os
import queue
import socket
import subprocess
import sys
import threading
import time

IS_FIXED = sys.argv[-1] == "fixed"
TURNS = 20
planted_ns = 0


@contextlib.contextmanager
def planted():
    global planted_ns
    start_ns = time.perf_counter_ns()
    yield
    planted_ns += time.perf_counter_ns() - start_ns


def crunch(thousands):
    return sum(i * i for i in range(thousands * 1000))


def timed_crunch(thousands):
    """A worker times itself, as its caller's clock would take in the hand-overs too."""
    start_ns = time.perf_counter_ns()
    crunch(thousands)
    return time.perf_counter_ns() - start_ns


def add_planted(spent_ns):
    global planted_ns
    planted_ns += spent_ns


def digest(thousands):
    return sum(i + i for i in range(thousands * 1000))


def fetch(batches, count):
    for i in range(count):
        time.sleep(0.05)
        batches.put(i)


def prefetch():
    batches, fetchers = queue.Queue(2), 4 if IS_FIXED else 1
    for _ in range(fetchers):
        threading.Thread(target=fetch, args=(batches, TURNS // fetchers)).start()
    for _ in range(TURNS):
        with planted():
            # Nobody wakes the first two. A batch that came between two would wake no one at all.
            for timeout_s in (0.01, 0.01, 60):
                with contextlib.suppress(queue.Empty):
                    batches.get(timeout=timeout_s)
                    break
        digest(150)


def offer(batches):
    for i in range(TURNS):
        crunch(100)
        batches.put(i)


def pause():
    time.sleep(0.04)


def slow_consumer():
    batches = queue.Queue(2)
    threading.Thread(target=offer, args=(batches,)).start()
    for _ in range(TURNS):
        batches.get()
        with planted():
            pause()


def check_quota():
    time.sleep(0.03)


def event_loop():
    async def client():
        for _ in range(TURNS // 4):
            with planted():
                await asyncio.sleep(0.03) if IS_FIXED else check_quota()
            digest(100)
            await asyncio.sleep(0)

    async def clients():
        await asyncio.gather(*(client() for _ in range(4)))

    asyncio.run(clients())


def run_tool():
    turns = 10_000 if IS_FIXED else 300_000
    subprocess.check_output(["sh", "-c", f"i=0; while [ $i -lt {turns} ]; do i=$((i+1)); done"])


def child():
    for _ in range(3):
        digest(1000)
        with planted():
            run_tool()


def stage(source, sink, work):
    while source.recv():
        sink.send(work())


def chain():
    """Each request passes through two more processes, and the last has the work."""
    near, far = multiprocessing.Pipe(), multiprocessing.Pipe()

    def relay():
        far[0].send(True)
        return far[0].recv()

    for pipe, work in ((near, relay), (far, lambda: timed_crunch(800))):
        multiprocessing.Process(target=stage, args=(pipe[1], pipe[1], work), daemon=True).start()
    for _ in range(TURNS):
        near[0].send(True)
        add_planted(near[0].recv())
        digest(200)


def futures(pool):
    with pool:
        pool.submit(int).result()
        for _ in range(TURNS):
            add_planted(pool.submit(timed_crunch, 800).result())
            digest(200)


def process_pool(method):
    context = multiprocessing.get_context(method)
    futures(concurrent.futures.ProcessPoolExecutor(1, mp_context=context))


def gil():
    kind = multiprocessing.Process if IS_FIXED else threading.Thread
    workers = [kind(target=crunch, args=(12_000,)) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def garbage():
    if IS_FIXED:
        gc.set_threshold(1_000_000)
    began = []

    def time_collection(phase, info):
        global planted_ns
        if phase == "start":
            began.append(time.perf_counter_ns())
        else:
            planted_ns += time.perf_counter_ns() - began.pop()

    gc.callbacks.append(time_collection)
    for _ in range(5):
        kept = [[i] for i in range(600_000)]
        kept.clear()


def answer(connection, work):
    with connection:
        while request := connection.recv(100):
            work()
            connection.send(request)


def ask(address, count, gap_s):
    with socket.create_connection(address) as connection:
        for _ in range(count):
            connection.send(b"?")
            connection.recv(1)
            time.sleep(gap_s)


def start_process(target, *arguments):
    process = multiprocessing.Process(target=target, args=arguments)
    process.start()
    return process


def serve_request():
    with planted():
        crunch(200)


def server():
    """Mostly idle. Its client is recorded too, and sleeps between requests."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = start_process(ask, listener.getsockname(), TURNS, 0.04)
        answer(listener.accept()[0], serve_request)
    client.join()


def threaded_server():
    """The main thread only accepts, and starts a thread for each request."""

    def ask_anew(address):
        for _ in range(TURNS + 1):
            ask(address, 1, 0)
            time.sleep(0.03)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = start_process(ask_anew, listener.getsockname())
        for _ in range(TURNS + 1):
            connection = listener.accept()[0]
            threading.Thread(target=answer, args=(connection, serve_request)).start()
    client.join()


def client():
    """Its server is recorded too, and has the work."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        peer = start_process(lambda: answer(listener.accept()[0], lambda: crunch(800)))
        with planted():
            ask(listener.getsockname(), TURNS, 0)
    peer.join()
    digest(3000)


def remote():
    """A server for the next mode, to be started outside of the recording."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print("port", listener.getsockname()[1], flush=True)
        while True:
            answer(listener.accept()[0], pause)


def download():
    with planted():
        ask(("127.0.0.1", int(os.environ["PORT"])), 4 if IS_FIXED else TURNS, 0)
    digest(3000)


def supervisor():
    """The main thread polls, so no wait of its own is ended by the worker."""
    worker = start_process(crunch, 15_000)
    with planted():
        while worker.is_alive():
            time.sleep(0.02)


MODES = {
    "thread_pool": lambda: futures(concurrent.futures.ThreadPoolExecutor(2)),
    "spawn": lambda: process_pool("spawn"),
    "forkserver": lambda: process_pool("forkserver"),
}

if __name__ == "__main__":
    began_ns = time.perf_counter_ns()
    (MODES.get(sys.argv[1]) or globals()[sys.argv[1]])()
    print(f"elapsed={time.perf_counter_ns() - began_ns} planted={planted_ns}")
