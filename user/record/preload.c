#include "record/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/util.h"

#define DIRECTORY "/var/lib/opscope"

__asm__(".pushsection .rodata\n"
	"sampler_start: .incbin \"sampler.so\"\n"
	"sampler_end: .popsection");
extern const char sampler_start[], sampler_end[];

/* It appears whole or not at all, and never replaces one that another recording has probed. */
static bool write_sampler(const char *path, size_t size_bytes)
{
	scoped(memory) char *draft = concat(path, ".XXXXXX", NULL);
	scoped(fd) int fd = -1;
	bool is_written;

	if (mkdir(DIRECTORY, 0755) == 0)
		chmod(DIRECTORY, 0755);
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return false;
	is_written = write(fd, sampler_start, size_bytes) == (ssize_t)size_bytes &&
		     fchmod(fd, 0644) == 0 && (link(draft, path) == 0 || errno == EEXIST);
	unlink(draft);
	return is_written;
}

int preload_install(char **path, struct error *err)
{
	size_t size_bytes = sampler_end - sampler_start;

	*path = string_printf(DIRECTORY "/sampler-%08x.so", XXH32(sampler_start, size_bytes, 0));
	if (access(*path, R_OK) != 0 && !write_sampler(*path, size_bytes))
		return error_set(err, -EIO,
				 "cannot write %s: %m; make " DIRECTORY
				 " writable, or use --heap exact",
				 *path);
	return 0;
}
