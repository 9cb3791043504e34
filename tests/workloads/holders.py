"""Names that hold memory, with the true figures by tracemalloc or by resident memory.

holders.py kinds       one holder of each kind; prints NAME=BYTES for each, and waits for a line
holders.py leak KIND   keeps about 3 MiB a second for 5 s, and prints that rate
holders.py bounded     the same work, with a cache that is soon full
holders.py moving      containers whose items keep moving; prints NAME=BYTES for each
holders.py many COUNT  that many objects; waits for a line
"""

import array
import asyncio
import collections
import functools
import itertools
import json
import select
import sys
import threading
import time
import tracemalloc
import weakref

COUNT = 10_000
serial = itertools.count()


def item():
    """With its header it takes 144 bytes, which the allocator does not round up."""
    return b"%111d" % next(serial)


def items():
    return [item() for _ in range(COUNT)]


class Plain:
    def __init__(self, entries):
        self.entries = entries


class Slotted:
    __slots__ = ("entries",)

    def __init__(self, entries):
        self.entries = entries


class Server:
    def __init__(self, cache):
        self.cache = cache


class Registry:
    pass


class Rows(list):
    pass


def closure_over(kept):
    return lambda: kept


def memoised():
    function = functools.lru_cache(maxsize=COUNT)(lambda key: item())
    for _ in range(COUNT):
        function(item())
    return function


def with_a_dict():
    instance = Plain(items())
    vars(instance)
    return instance


def failure():
    try:
        entries = items()
        raise ValueError(len(entries))
    except ValueError as error:
        return [error]


def producer():
    backlog = items()
    yield len(backlog)


def started(generator):
    next(generator)
    return generator


async def inner():
    pending = items()
    await asyncio.sleep(0)
    return pending


async def outer():
    return await inner()


def suspended():
    coroutine = outer()
    coroutine.send(None)
    return [coroutine]


def worker(is_ready):
    batch = items()
    is_ready.set()
    threading.Event().wait()
    return batch


def in_a_thread():
    is_ready = threading.Event()
    threading.Thread(target=worker, args=(is_ready,), daemon=True).start()
    is_ready.wait()


def use(borrowed, is_ready):
    is_ready.set()
    threading.Event().wait()


def lent():
    """A function that is at work on a container's item does not take it over."""
    layers, is_ready = [items()], threading.Event()
    threading.Thread(target=use, args=(layers[0], is_ready), daemon=True).start()
    is_ready.wait()
    return layers


KINDS = {
    "a_list": items,
    "a_tuple": lambda: tuple(items()),
    "a_dict": lambda: {f"secret{i:041}": item() for i in range(COUNT)},
    "by_number": lambda: dict(enumerate(items(), 10**40)),
    "a_set": lambda: set(items()),
    "a_deque": lambda: collections.deque(items()),
    "a_subclass": lambda: Rows(items()),
    "größe": lambda: "測" * 2**20,
    "numbers": lambda: array.array("d", bytes(2**21)),
    "records": lambda: [Plain(item()) for _ in range(COUNT)],
    "server.cache.entries": lambda: Server(Slotted(items())),
    "materialised.entries": with_a_dict,
    "callback.__closure__": lambda: closure_over(items()),
    "cached": memoised,
    "errors": failure,
    "layers": lent,
    "Registry.known": lambda: setattr(Registry, "known", items()),
    "producer.<locals>.backlog": lambda: [started(producer())],
    "inner.<locals>.pending": suspended,
    "worker.<locals>.batch": in_a_thread,
}


def kinds():
    # It comes before the object's own name, and must not be taken for its holder.
    globals()["weakly"] = weakly = []
    ballast = b"x" * 2**26
    tracemalloc.start()
    for name, make in KINDS.items():
        before = tracemalloc.get_traced_memory()[0]
        variable = name.split(".")[0]
        globals()["for_" + variable if variable in globals() else variable] = made = make()
        print(f"{name}={tracemalloc.get_traced_memory()[0] - before}")
        if name == "a_subclass":
            weakly.append(weakref.ref(made))
    tracemalloc.stop()
    wait_for_a_line(ballast)


def wait_for_a_line(kept):
    print("ready", flush=True)
    sys.stdin.readline()


def moving():
    """A container that grows moves its items. These do so ten times a second, at one size."""
    makers = {
        "short": lambda: [[bytes(47) for _ in range(8000)] for _ in range(100)],
        "long": lambda: [[bytes(47) for _ in range(100)] for _ in range(8000)],
        "table": lambda: {key: [bytes(47) for _ in range(8000)] for key in range(100)},
        "nested": lambda: ([[bytes(47) for _ in range(4000)] for _ in range(200)],),
    }
    made = globals()
    tracemalloc.start()
    for name, make in makers.items():
        before = tracemalloc.get_traced_memory()[0]
        made[name] = make()
        print(f"{name}={tracemalloc.get_traced_memory()[0] - before}")
    tracemalloc.stop()
    print("ready", flush=True)
    fillers = collections.deque(maxlen=100)
    while not select.select([sys.stdin], [], [], 0.1)[0]:
        for items in made["short"], made["long"], made["nested"][0], made["table"]:
            old_bytes = sys.getsizeof(items)
            swell_and_shrink(items)
            # Zeros take the old place, and the room that the items could have grown into.
            fillers.extend(bytes(old_bytes // part) for part in (1, 2, 2, 2))


def swell_and_shrink(items):
    count = len(items)
    if isinstance(items, list):
        items += itertools.repeat(None, 2 * count)
        del items[count:]
    else:
        items.update(dict.fromkeys(range(count, 3 * count)))
        for key in range(count, 3 * count):
            del items[key]


def time_turns():
    """For each line of input, prints when each turn since the last ended, and how long it took."""
    print("ready", flush=True)
    turns = []
    while True:
        start_ns = time.time_ns()
        sum(len(item[1]) for item in LOG[:200_000])
        turns.append(f"{time.time_ns()}:{time.time_ns() - start_ns}")
        if select.select([sys.stdin], [], [], 0)[0] and sys.stdin.readline():
            print("turns", *turns, flush=True)
            turns.clear()


def resident_bytes():
    with open("/proc/self/statm") as figures:
        return int(figures.read().split()[1]) * 4096


BODY = json.dumps([{"id": i, "text": f"passage {i}"} for i in range(1000)])
LOG = []
service = Server(Slotted({}))
RECENT = collections.deque(maxlen=20)


def requests():
    """Each first makes temporaries, which are what first touches most new pages."""
    print("ready", flush=True)
    start, before = time.monotonic(), resident_bytes()
    for number in range(500):
        json.loads(BODY)
        yield number, [number + i / 7 for i in range(800)]
        time.sleep(max(start + number / 100 - time.monotonic(), 0))
    print(f"rate={(resident_bytes() - before) / (time.monotonic() - start):.0f}")


def leak(kind):
    history = []
    for number, result in requests():
        if kind == "global":
            LOG.append(result)
        elif kind == "attribute":
            service.cache.entries[number] = result
        elif kind == "local":
            history.append(result)
        else:
            RECENT.append(result)


if sys.argv[1] == "kinds":
    kinds()
elif sys.argv[1] == "moving":
    moving()
elif sys.argv[1] == "many":
    LOG.extend([i / 7, str(i), (i + 300,)] for i in range(int(sys.argv[2]) // 5))
    time_turns() if "busy" in sys.argv else wait_for_a_line(LOG)
else:
    leak(sys.argv[-1])
