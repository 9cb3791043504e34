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
	/* A library that another recording has probed is never replaced. */
	scoped(memory) char *name = string_printf("%s-%08x.so", is_sampler ? "sampler" : "nvtx",
						  XXH32(bytes, size_bytes, 0));

	*path = state_add_library(name, bytes, size_bytes);
	if (!*path)
		return error_set(err, -EROFS,
				 "there is no place for the command's library; let root alone "
				 "write " STATE_DIRECTORY ", " STATE_SPARE_DIRECTORIES
				 ", on a mount without noexec, or do without %s",
				 is_sampler ? "--heap sampled" : "--nvtx");
	return 0;
}
