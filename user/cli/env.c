/* opscope env */
#include "cli/cli.h"
#include "device_ring.h"
#include "record/injected.h"

static const struct argp parser = {
	.doc = "Prints the variables with which to start a service, so that a later `record -p "
	       "--device-time` can time its kernels. Until then, the library that they name "
	       "sleeps. "
	       "The first run needs root, to install that library."
	       "\vExample:\n  env $(sudo opscope env) python serve.py",
};

int env_main(int argc, char **argv)
{
	scoped(memory) char *path = NULL;
	struct error err;

	argp_parse(&parser, argc, argv, 0, NULL, NULL);
	if (injected_install(INJECTED_DEVICE_TIME, &path, &err) != 0) {
		cli_say("%s", geteuid() ? "the library is not installed yet; run `sudo opscope env`"
					: err.text);
		return EXIT_FAILURE;
	}
	return printf(DEVICE_LIBRARY_VARIABLE "=%s\n", path) < 0 || fflush(stdout) != 0;
}
