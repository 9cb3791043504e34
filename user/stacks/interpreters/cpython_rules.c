/* What the frames of CPython and its standard library mean. */
#include "runtimes/rules.h"

static const struct frame_rule frames[] = {
	{ PHASE_LOADING | MARK_IMPORT_OR_EXIT, "_find_and_load", "*importlib*" },
	{ PHASE_ENDING | MARK_IMPORT_OR_EXIT, "Py_FinalizeEx" },
	{ MARK_RUNTIME_LIBRARY, .module = "python*" },
	{ MARK_RUNTIME_LIBRARY, .module = "libpython*" },
	{ MARK_BOOTS, "Py_Initialize*" },
	{ MARK_EVENT_LOOP, "*_run_once", "*/asyncio/base_events.py" },
	{ MARK_EVENT_LOOP, "*run", "*/asyncio/runners.py" },
	{ MARK_EVENT_LOOP, "uv_run" },
	{ MARK_NOTEBOOK, "*run_code", "*/IPython/*" },
	{ MARK_TAKES_GIL, "take_gil*" },
	{ MARK_CONTENDS, "*lock_PyThread_acquire_lock*" },
	{ MARK_CONTENDS, "*[lL]ock_acquire*" },
	{ MARK_IDLES, "*wait*", "*/threading.py" },
	{ MARK_IDLES | MARK_JOINS, "*join", "*/threading.py" },
	{ MARK_JOINS, "_shutdown", "*/threading.py" },
	{ MARK_JOINS, "main", "*/multiprocessing/resource_tracker.py" },
	{ MARK_JOINS, "main", "*/multiprocessing/forkserver.py" },
	{ MARK_JOINS, "worker", "*/multiprocessing/pool.py" },
	{ MARK_JOINS, "_process_worker", "*/concurrent/futures/process.py" },
	{ MARK_IDLES, "_worker", "*/concurrent/futures/thread.py" },
	{ MARK_LIBRARY_SCRIPT, .file = "*-packages/*" },
	{ MARK_LIBRARY_SCRIPT, .file = "*/lib/python3*" },
	{ MARK_LIBRARY_SCRIPT, .file = "*/lib64/python3*" },
	{ MARK_LIBRARY_SCRIPT, .file = "<frozen*" },
	{ MARK_LIBRARY_SCRIPT, "__create_fn__.*", "<string>" }, /* a dataclass's methods */
	{},
};

const struct runtime_rules cpython_rules = { .frames = frames };
