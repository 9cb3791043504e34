#include "frameworks/framework.h"

const struct framework *framework_of(const struct image *image)
{
	static const struct framework *const frameworks[] = { &torch_framework };

	for (size_t i = 0; i < ARRAY_SIZE(frameworks); i++) {
		if (starts_with(image->name, frameworks[i]->library))
			return frameworks[i];
	}
	return NULL;
}
