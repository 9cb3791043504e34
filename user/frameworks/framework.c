#include "frameworks/framework.h"

void framework_each_operator(const struct image *image, operator_visitor *visit, void *context)
{
	static const struct {
		const char *library;
		void (*each_operator)(const struct image *, operator_visitor *, void *);
	} frameworks[] = {
		{ "libtorch_cpu", torch_each_operator },
	};

	for (size_t i = 0; i < ARRAY_SIZE(frameworks); i++) {
		if (starts_with(image->name, frameworks[i].library))
			frameworks[i].each_operator(image, visit, context);
	}
}
