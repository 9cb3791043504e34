/* What JAX's frames mean. */
#include "runtimes/rules.h"

static const struct frame_rule frames[] = {
	/* A call whose shapes have been seen before is dispatched without passing through Python.
	 */
	{ MARK_COMPILING, "*cache_miss", "*/jax/_src/*" },
	{ MARK_COMPILING, .file = "*/jax/_src/compiler.py" },
	{ MARK_BUILDS, "backend_compile*", "*/jax/_src/*" },
	{ MARK_BOOTS, "backends", "*/jax/_src/xla_bridge.py" },
	{},
};

const struct runtime_rules jax_rules = { .frames = frames };
