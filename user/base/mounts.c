#include "base/mounts.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <pthread.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/proc.h"
#include "base/rooted.h"

struct copy_job {
	int file;
	int mount_namespace;
	int copy;
};

static uint64_t mount_of(int directory, const char *path)
{
	struct statx status = {};

	statx(directory, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &status);
	return status.stx_mnt_id;
}

static bool is_our_namespace(int mount_namespace)
{
	struct stat ours, theirs;

	return stat("/proc/self/ns/mnt", &ours) == 0 && fstat(mount_namespace, &theirs) == 0 &&
	       ours.st_ino == theirs.st_ino;
}

/* A mount is copied from within its namespace, which a thread can enter without the others. */
static void *copy_mount(void *context)
{
	struct copy_job *job = context;

	if (unshare(CLONE_FS) == 0 && setns(job->mount_namespace, CLONE_NEWNS) == 0)
		job->copy = (int)syscall(SYS_open_tree, job->file, "",
					 AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	return NULL;
}

void mounts_unpin(int fd, pid_t tid)
{
	scoped(fd) int mount_namespace = proc_open("/proc/%d/ns/mnt", tid);
	scoped(fd) int root = rooted_root_of(tid);
	scoped(fd) int reopened = -1;
	struct copy_job job = { fd, mount_namespace, -1 };
	uint64_t mount = mount_of(fd, "");
	pthread_t thread;

	/* Most files are on the host's root or a container's, which nobody waits to unmount. */
	if (mount == mount_of(AT_FDCWD, "/") ||
	    (mount == mount_of(root, "") && !is_our_namespace(mount_namespace)))
		return;
	if (pthread_create(&thread, NULL, copy_mount, &job) == 0)
		pthread_join(thread, NULL);
	reopened = rooted_read_handle(job.copy);
	if (reopened >= 0)
		dup3(reopened, fd, O_CLOEXEC);
	fd_cleanup(&job.copy);
}
