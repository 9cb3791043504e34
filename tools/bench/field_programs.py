"""The field's programs, and the right answers, which are model-labelled.

Each answer was written down before its program first ran, unless it says otherwise. `is_true` has
the types of finding that may be medium or above for a program as it is.
"""

from dataclasses import dataclass

from common import CACHE, ROOT

JOBS = ROOT / "tests/field"
PYTHON = str(CACHE / "field/bin/python")


@dataclass(frozen=True)
class Fault:
    name: str  # for tests/field/faults.py
    types: set[str]  # of which the first finding must be one
    places: set[str]  # its function or holder, if the fault has a place


TRANSFORM = Fault("transform", {"hot_line", "io_bound"}, {"slow_transform"})
LEAK = Fault("leak", {"leak"}, {"leak", "faults.KEPT"})
LOCK = Fault("lock", {"synchronization", "hot_line"}, {"hold_lock"})
BLOCKING = Fault("blocking", {"blocked_event_loop"}, {"block"})
STRAGGLER = Fault("straggler", {"straggler"}, {"slow_transform"})
THREADS = Fault("threads", {"cpu_starved", "load_imbalance"}, set())
SHAPES = Fault("shapes", {"recompilation"}, {"train"})

OF_A_MODEL = {"compute_bound", "memory_bound", "hot_operator"}
OF_A_SMALL_MODEL = OF_A_MODEL | {"launch_overhead"}
# One call of a library may be most of such a job.
OF_A_LIBRARY = {"hot_line"}


@dataclass(frozen=True)
class Program:
    name: str
    command: list[str]  # the lines of its output that begin with "result" must not change
    with_fault: list[str]
    fault: Fault
    is_true: set[str]


def job(name: str, fault: Fault, is_true: set[str], *arguments: str, by: str = "") -> Program:
    command = [PYTHON, *by.split(), str(JOBS / f"job_{name}.py"), *arguments]
    return Program(name, command, command, fault, is_true)


def tool(name: str, fault: Fault, count: int, script: str) -> Program:
    checked = f"({script}) >out && echo result $(cksum <out) || exit"
    command = ["sh", "-c", f"for i in $(seq {count}); do {checked}; done"]
    around = [PYTHON, str(JOBS / "around.py"), str(count), checked]
    return Program(name, command, around, fault, set())


TWO_RANKS = "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1"
GO_SOURCE = "$(go env GOROOT)/src"
ESLINT = f"cd {ROOT} && NODE_PATH=/usr/share/nodejs eslint -f unix user/report/html/page"
PERL_MANUAL = "$(find /usr/share/perl/ -name '*.pod' | sort | head -40 | sed 's/$/ -/')"
RUBY_MANUAL = "rdoc -qO -o rdoc /usr/lib/ruby/*/net/http* && cat rdoc/Net/*.html && rm -r rdoc"
REPOSITORY = (
    f"git init -q repo && cp -rL {GO_SOURCE}/net {GO_SOURCE}/go repo && git -C repo add . && "
    "git -C repo write-tree && git -C repo repack -adq && rm -r repo"
)
PRIMES = (
    "$is = array_fill(2, 3e6, 1); for ($i = 2; $i < 3e6; $i++) "
    "for ($j = 2 * $i; $j < 3e6; $j += $i) $is[$j] = 0; echo array_sum($is);"
)
VIDEO = "ffmpeg -v error -f lavfi -i testsrc2=640x480:d=6 -c:v libx264 -threads 1 -f h264 -"
SQL = (
    "create table t as select value, value * 7919 % 100003 k from generate_series(1, 600000);"
    "create index i on t(k); select count(*) from t a join t b on a.k = b.value"
)

# A new round tests the rules on programs that they were not made to fit.
ROUNDS = [
    [
        job("trainer", TRANSFORM, OF_A_MODEL),
        job("lightning", LEAK, OF_A_MODEL),
        job("timm", THREADS, OF_A_SMALL_MODEL),
        job("embeddings", BLOCKING, OF_A_SMALL_MODEL | {"blocked_event_loop"}),
        job("ranks", STRAGGLER, OF_A_MODEL, by=TWO_RANKS),
        job("llm_server", TRANSFORM, OF_A_SMALL_MODEL, str(CACHE / "field/model.gguf")),
        job("jax", SHAPES, OF_A_MODEL),
        job("sklearn", LOCK, OF_A_LIBRARY),
        job("xgboost", LEAK, OF_A_LIBRARY),
        job("pandas", TRANSFORM, OF_A_LIBRARY),
        job("polars", LEAK, OF_A_LIBRARY),
        job("duckdb", LOCK, OF_A_LIBRARY),
        tool("ffmpeg", TRANSFORM, 6, VIDEO),
        tool("redis", LOCK, 6, str(JOBS / "redis.sh")),
        tool("g++", LEAK, 24, f"g++ -O2 -S -o - {ROOT}/tests/workloads/calls.cc"),
        tool("gofmt", TRANSFORM, 8, f"gofmt -l {GO_SOURCE}/net/ {GO_SOURCE}/runtime/"),
        tool("ripgrep", LOCK, 16, rf"rg --sort path -c '\w+\s+\w+\s*=\s*\w+\(' {GO_SOURCE}/"),
        tool("jdeps", LEAK, 4, "jdeps -v -m java.desktop"),
        tool("eslint", TRANSFORM, 6, ESLINT),
        tool("sqlite3", LOCK, 18, f"sqlite3 :memory: '{SQL}'"),
    ],
    [
        job("lightgbm", THREADS, OF_A_LIBRARY),
        job("opencv", LEAK, OF_A_LIBRARY),
        job("dask", TRANSFORM, OF_A_LIBRARY | OF_A_MODEL),
        tool("xz", LOCK, 4, f"tar cf - -C {GO_SOURCE}/ net | xz -T2 --block-size=1M"),
        tool("perl", LEAK, 8, f"pod2man {PERL_MANUAL}"),
    ],
    [
        job("keras", TRANSFORM, OF_A_MODEL),
        job("spacy", LEAK, OF_A_LIBRARY | OF_A_MODEL),
        job("faiss", THREADS, OF_A_LIBRARY),
        tool("postgres", LOCK, 6, str(JOBS / "postgres.sh")),
        tool("rdoc", LEAK, 8, RUBY_MANUAL),
    ],
    [
        job("arrow", LOCK, OF_A_LIBRARY),
        job("diffusers", LEAK, OF_A_MODEL),
        # These two were added after its first run. perf finds 30% of its time in malloc and free,
        # and the job does keep every page that it is sent.
        job("tornado", BLOCKING, OF_A_LIBRARY | {"churn", "leak"}),
        tool("git", TRANSFORM, 8, REPOSITORY),
        tool("rustc", LOCK, 4, f"rustc -O -C lto {ROOT}/tests/workloads/calls.rs && cat calls"),
    ],
    [
        # Its loader is slower than its model as it is.
        job("vision", TRANSFORM, OF_A_SMALL_MODEL | {"io_bound"}),
        job("scipy", LEAK, OF_A_LIBRARY),
        job("matplotlib", LOCK, OF_A_LIBRARY),
        tool("imagemagick", TRANSFORM, 6, "convert logo: -resize 400% -blur 0x4 ppm:-"),
        tool("php", LEAK, 6, f"php -r '{PRIMES}'"),
    ],
]
