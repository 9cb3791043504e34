#include "probe/tracefs.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/mount.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include "base/proc.h"

#define GROUP_PREFIX "opscope_"
#define NEEDS_TRACEFS "without uprobe_multi, probes need tracefs"

/* The mount is attached nowhere, and goes with its last descriptor. */
static int mount_privately(void)
{
	scoped(fd) int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
	int root = -1;

	if (context >= 0 && syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		root = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
	return root < 0 ? -errno : root;
}

/* Never with O_TRUNC, which removes everyone's definitions. */
static int open_definitions(int root)
{
	return openat(root, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
}

static struct flock lock_of(uint64_t group)
{
	return (struct flock){ .l_type = F_WRLCK, .l_start = (off_t)group, .l_len = 1 };
}

/* The host's mount is tried first: on some kernels a new one resets the files' owner and mode. */
int tracefs_open(struct tracefs *tracefs, struct error *err)
{
	struct flock lock;

	tracefs->root = open("/sys/kernel/tracing", O_PATH | O_CLOEXEC);
	tracefs->definitions = open_definitions(tracefs->root);
	if (tracefs->definitions < 0) {
		fd_cleanup(&tracefs->root);
		tracefs->root = mount_privately();
		if (tracefs->root < 0)
			return error_set(err, tracefs->root,
					 NEEDS_TRACEFS ", which cannot be mounted (%s); mount it "
						       "writable at /sys/kernel/tracing",
					 strerror(-tracefs->root));
		tracefs->definitions = open_definitions(tracefs->root);
	}
	if (tracefs->definitions < 0)
		return error_set(err, -errno,
				 NEEDS_TRACEFS ", whose uprobe_events cannot be opened (%m); use a "
					       "kernel with CONFIG_UPROBE_EVENTS, not in lockdown");
	if (getrandom(&tracefs->group, sizeof(tracefs->group), 0) < 0)
		return error_set(err, -errno, "cannot get a random number: %m; allow getrandom");
	tracefs->group >>= 2; /* to be a valid offset */
	lock = lock_of(tracefs->group);
	if (fcntl(tracefs->definitions, F_OFD_SETLK, &lock) != 0)
		return error_set(err, -errno,
				 NEEDS_TRACEFS ", whose uprobe_events cannot be locked (%m); end "
					       "the program that has it in /proc/locks");
	return 0;
}

/* The kernel parses each write by itself, so a command must not be split. */
__attribute__((format(printf, 2, 3))) static int run_command(const struct tracefs *tracefs,
							     const char *format, ...)
{
	scoped(memory) char *command = STRING_OF_ARGUMENTS(format);

	return write(tracefs->definitions, command, strlen(command)) < 0 ? -errno : 0;
}

static bool is_stale(const struct tracefs *tracefs, uint64_t group)
{
	struct flock lock = lock_of(group);

	return group != tracefs->group && fcntl(tracefs->definitions, F_OFD_GETLK, &lock) == 0 &&
	       lock.l_type == F_UNLCK;
}

void tracefs_remove_stale(const struct tracefs *tracefs)
{
	scoped(memory) char *events = string_printf("/proc/self/fd/%d/events/", tracefs->root);
	scoped(memory) char *pattern = concat(events, GROUP_PREFIX "[0-9]*/e[0-9]*", NULL);
	glob_t found = {};

	glob(pattern, GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *name = found.gl_pathv[i] + strlen(events);

		if (is_stale(tracefs, strtoull(name + strlen(GROUP_PREFIX), NULL, 10)))
			run_command(tracefs, "-:%s\n", name);
	}
	globfree(&found);
}

static int read_id(const struct tracefs *tracefs, uint32_t event)
{
	char text[16];
	ssize_t length =
		proc_read(text, sizeof(text), "/proc/self/fd/%d/events/" GROUP_PREFIX "%lu/e%u/id",
			  tracefs->root, tracefs->group, event);

	return length < 0 ? (int)length : (int)strtol(text, NULL, 10);
}

/* A descriptor's path serves for any file: deleted, in a container, or with spaces in its name. */
int tracefs_define(const struct tracefs *tracefs, uint32_t event,
		   const struct uprobe_request *request)
{
	int result = 0;

	for (size_t i = 0; i < request->count && !result; i++) {
		const struct probe_point *point = &request->points[i];

		result = run_command(tracefs,
				     "p:" GROUP_PREFIX
				     "%lu/e%u /proc/self/fd/%d:0x%lx(0x%lx) \\0x%lx\n",
				     tracefs->group, event, request->file, point->offset,
				     point->semaphore, point->cookie);
		/* The event has this very probe already. */
		if (result == -EEXIST)
			result = 0;
	}
	if (!result)
		result = read_id(tracefs, event);
	if (result < 0)
		tracefs_remove(tracefs, event);
	return result;
}

void tracefs_remove(const struct tracefs *tracefs, uint32_t event)
{
	run_command(tracefs, "-:" GROUP_PREFIX "%lu/e%u\n", tracefs->group, event);
}

void tracefs_cleanup(struct tracefs *tracefs)
{
	fd_cleanup(&tracefs->definitions);
	fd_cleanup(&tracefs->root);
	*tracefs = (struct tracefs){ -1, -1 };
}
