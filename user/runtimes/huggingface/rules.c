/* What the frames of Hugging Face's Transformers and safetensors mean. */
#include "runtimes/rules.h"

static const struct frame_rule frames[] = {
	{ MARK_OPTIMIZER, .file = "*/optimization.py" },
	{ MARK_GENERATES, .file = "*/transformers/generation/utils.py" },
	{ MARK_CACHE, .file = "*/cache_utils.py" },
	{ MARK_CACHE, "*Cache*.*", "*" },
	{ MARK_SET_UP | MARK_LOADS_MODEL, "*from_pretrained", "*" },
	{ MARK_SET_UP, .file = "*/safetensors/*" },
	{ MARK_LOADS_MODEL, "load*", "*/safetensors/*" },
	{ MARK_SET_UP | MARK_LOADS_MODEL, .file = "*/*model_loading.py" },
	{},
};

const struct runtime_rules huggingface_rules = { .frames = frames };
