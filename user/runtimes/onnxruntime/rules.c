/* What ONNX Runtime's frames mean. */
#include "runtimes/rules.h"

static const struct frame_rule frames[] = {
	{ MARK_RUNTIME_LIBRARY, .module = "*onnxruntime*" },
	{},
};

const struct runtime_rules onnxruntime_rules = { .frames = frames };
