#include "record/injected.h"

#include <xxhash.h>

#include "base/state.h"
#include "base/util.h"

__asm__(".pushsection .rodata\n"
	"sampler_start: .incbin \"sampler.so\"\n"
	"sampler_end:\n"
	"nvtx_start: .incbin \"nvtx.so\"\n"
	"nvtx_end: .popsection");
extern const char sampler_start[], sampler_end[], nvtx_start[], nvtx_end[];

int injected_install(enum injected_library library, char **path, struct error *err)
{
	bool is_sampler = library == INJECTED_SAMPLER;
	const char *bytes = is_sampler ? sampler_start : nvtx_start;
	size_t size_bytes = (is_sampler ? sampler_end : nvtx_end) - bytes;

	*path = string_printf(STATE_DIRECTORY "/%s-%08x.so", is_sampler ? "sampler" : "nvtx",
			      XXH32(bytes, size_bytes, 0));
	/* A library that another recording has probed is never replaced. */
	if (!state_prepare_directory() ||
	    (access(*path, R_OK) != 0 && !state_write(*path, bytes, size_bytes, false)))
		return error_set(err, -EIO,
				 "cannot write %s: %m; make " STATE_DIRECTORY
				 " writable, or do without %s",
				 *path, is_sampler ? "--heap sampled" : "--nvtx");
	return 0;
}
