#include "record/injected.h"

#include <xxhash.h>

#include "base/state.h"
#include "base/util.h"
#include "device_ring.h"

__asm__(".pushsection .rodata\n"
	"sampler_start: .incbin \"sampler.so\"\n"
	"sampler_end:\n"
	"nvtx_start: .incbin \"nvtx.so\"\n"
	"nvtx_end:\n"
	"device_time_start: .incbin \"device-time.so\"\n"
	"device_time_end: .popsection");
extern const char sampler_start[], sampler_end[], nvtx_start[], nvtx_end[], device_time_start[],
	device_time_end[];

static const struct {
	const char *name;
	const char *option;
	const char *start, *end;
} libraries[] = {
	[INJECTED_SAMPLER] = { "sampler", "--heap sampled", sampler_start, sampler_end },
	[INJECTED_NVTX] = { "nvtx", "--nvtx", nvtx_start, nvtx_end },
	[INJECTED_DEVICE_TIME] = { DEVICE_LIBRARY, "--device-time", device_time_start,
				   device_time_end },
};

int injected_install(enum injected_library library, char **path, struct error *err)
{
	const char *bytes = libraries[library].start;
	size_t size_bytes = libraries[library].end - bytes;
	/* A library that another recording has probed is never replaced. */
	scoped(memory) char *name =
		string_printf("%s-%08x.so", libraries[library].name, XXH32(bytes, size_bytes, 0));

	*path = state_add_library(name, bytes, size_bytes);
	if (!*path)
		return error_set(err, -EROFS,
				 "there is no place for the command's library; let root alone "
				 "write " STATE_DIRECTORY ", " STATE_SPARE_DIRECTORIES
				 ", on a mount without noexec, or do without %s",
				 libraries[library].option);
	return 0;
}
