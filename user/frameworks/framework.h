/* What to probe in each ML framework. A new one is a file here, and a line in framework.c. */
#pragma once

#include "probe/function.h"

struct operator_function {
	struct symbol symbol; /* named as the framework names the operator */
	const char *function; /* as a frame names it */
	enum placing placing;
	bool is_metadata;  /* it only makes a view, or the like: many calls and no work */
	bool is_essential; /* worth one of the few probes that an old kernel can have */
};

typedef void operator_visitor(void *context, const struct operator_function *function);

struct framework {
	const char *library; /* how its file's name begins */
	const char *gate;    /* an exported function that every call of an operator calls */
	void (*each_operator)(const struct image *image, operator_visitor *visit, void *context);
};

extern const struct framework torch_framework;

/* NULL unless the image is a framework's library. */
const struct framework *framework_of(const struct image *image);
