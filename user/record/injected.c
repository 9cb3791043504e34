#include "record/injected.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/util.h"

#define DIRECTORY "/var/lib/opscope"

__asm__(".pushsection .rodata\n"
	"sampler_start: .incbin \"sampler.so\"\n"
	"sampler_end:\n"
	"nvtx_start: .incbin \"nvtx.so\"\n"
	"nvtx_end: .popsection");
extern const char sampler_start[], sampler_end[], nvtx_start[], nvtx_end[];

/* It appears whole or not at all, and never replaces one that another recording has probed. */
static bool write_library(const char *path, const char *bytes, size_t size_bytes)
{
	scoped(memory) char *draft = concat(path, ".XXXXXX", NULL);
	scoped(fd) int fd = -1;
	bool is_written;

	if (mkdir(DIRECTORY, 0755) == 0)
		chmod(DIRECTORY, 0755);
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return false;
	is_written = write(fd, bytes, size_bytes) == (ssize_t)size_bytes && fchmod(fd, 0644) == 0 &&
		     (link(draft, path) == 0 || errno == EEXIST);
	unlink(draft);
	return is_written;
}

int injected_install(enum injected_library library, char **path, struct error *err)
{
	bool is_sampler = library == INJECTED_SAMPLER;
	const char *bytes = is_sampler ? sampler_start : nvtx_start;
	size_t size_bytes = (is_sampler ? sampler_end : nvtx_end) - bytes;

	*path = string_printf(DIRECTORY "/%s-%08x.so", is_sampler ? "sampler" : "nvtx",
			      XXH32(bytes, size_bytes, 0));
	if (access(*path, R_OK) != 0 && !write_library(*path, bytes, size_bytes))
		return error_set(err, -EIO,
				 "cannot write %s: %m; make " DIRECTORY
				 " writable, or do without %s",
				 *path, is_sampler ? "--heap sampled" : "--nvtx");
	return 0;
}
