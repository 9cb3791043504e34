/* What TensorFlow's frames mean. */
#include "runtimes/rules.h"

static const struct frame_rule frames[] = {
	{ MARK_RUNTIME_LIBRARY, .module = "libtensorflow*" },
	{ MARK_RUNTIME_LIBRARY, .module = "*pywrap_t*" },
	{ MARK_COMPILING, "*trace_function", "*/tensorflow/*/tracing_compilation.py" },
	{ MARK_COMPILING, "tensorflow::grappler::RunMetaOptimizer" },
	{ MARK_LIBRARY_SCRIPT, .file = "*/__autograph_generated_file*" },
	{},
};

const struct runtime_rules tensorflow_rules = { .frames = frames };
