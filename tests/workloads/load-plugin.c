/* load-plugin MS LIBRARY...: loads each, prints where, runs it for that long, and unloads it unless
 * KEEP is set. */
#include <dlfcn.h>

#include "workload.h"

int main(int argc, char **argv)
{
	for (int i = 2; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		void (*plugin_run)(double) = library ? dlsym(library, "plugin_run") : NULL;

		if (!plugin_run)
			return 1;
		printf("%p\n", plugin_run);
		pause_at("loaded");
		plugin_run((double)argument(argc, argv, 1, 0));
		if (!getenv("KEEP"))
			dlclose(library);
	}
	return 0;
}
