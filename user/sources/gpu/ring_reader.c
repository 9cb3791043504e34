#include "sources/gpu/ring_reader.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/proc.h"

#define RING_LINK "/memfd:" DEVICE_RING_NAME " (deleted)"

static bool links_to_ring(int directory, const char *name)
{
	char target[sizeof(RING_LINK) + 1] = "";

	return readlinkat(directory, name, target, sizeof(target) - 1) > 0 &&
	       strcmp(target, RING_LINK) == 0;
}

/*
 * The process can put any file behind the descriptor meanwhile, so it is looked at before it is
 * opened. Only a memfd has these seals, and with them no access to the mapping can fault.
 */
static int open_ring(int directory, const char *name)
{
	scoped(fd) int place = openat(directory, name, O_PATH | O_CLOEXEC);
	scoped(memory) char *path = string_printf("/proc/self/fd/%d", place);
	scoped(fd) int fd =
		links_to_ring(AT_FDCWD, path) ? open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK) : -1;
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status) != 0 ||
	    status.st_size != sizeof(struct device_ring))
		return -1;
	return fd_take(&fd);
}

static int find_ring(pid_t pid)
{
	scoped(memory) char *path = string_printf("/proc/%d/fd", proc_live_thread(pid));
	scoped(directory) DIR *fds = opendir(path);

	for (const struct dirent *entry; fds && (entry = readdir(fds));) {
		if (links_to_ring(dirfd(fds), entry->d_name))
			return open_ring(dirfd(fds), entry->d_name);
	}
	return -1;
}

int ring_reader_open(struct ring_reader *reader, pid_t pid)
{
	scoped(fd) int fd = find_ring(pid);
	struct device_ring *ring;
	uint32_t maker = 0;

	if (fd < 0 || pread(fd, &maker, sizeof(maker), offsetof(struct device_ring, pid)) < 0 ||
	    !maker)
		return -ENOENT;
	if (maker != proc_own_tid(pid, pid))
		return -ECHILD;
	if (fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }) != 0)
		return -EBUSY;
	ring = mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED)
		return -ENOENT;
	/* A child of ours must not keep the lock. What an earlier recorder left is not ours. */
	madvise(ring, sizeof(*ring), MADV_DONTFORK);
	*reader = (struct ring_reader){ ring, fd_take(&fd), .tail = ring->head,
					.dropped_before = ring->dropped };
	ring->tail = reader->tail;
	return 0;
}

void ring_reader_cleanup(struct ring_reader *reader)
{
	if (reader->ring) {
		munmap(reader->ring, sizeof(*reader->ring));
		close(reader->fd);
	}
	vec_free(&reader->text);
	reader->ring = NULL;
}

void ring_reader_ask(struct ring_reader *reader, bool is_wanted)
{
	reader->ring->is_wanted = is_wanted;
	reader->request = ++reader->ring->requests;
	syscall(SYS_futex, &reader->ring->requests, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

bool ring_reader_has_answer(const struct ring_reader *reader)
{
	return reader->ring->answers == reader->request;
}

/* Returns whether the name has ended. */
static bool add_text(struct ring_reader *reader, const struct device_slot *slot)
{
	size_t length = strnlen(slot->text, sizeof(slot->text));

	if (reader->text.count < DEVICE_NAME_BYTES)
		vec_append(&reader->text, slot->text, length);
	if (length == sizeof(slot->text))
		return false;
	vec_push(&reader->text, '\0');
	reader->text.count = 0;
	return true;
}

void ring_reader_drain(struct ring_reader *reader, slot_visitor *visit, void *context)
{
	for (size_t i = 0; i < DEVICE_RING_SLOTS; i++) {
		struct device_slot *shared = &reader->ring->slots[reader->tail % DEVICE_RING_SLOTS];
		struct device_slot slot;

		if (atomic_load_explicit(&shared->turn, memory_order_acquire) !=
		    (uint32_t)(reader->tail + 1))
			break;
		memcpy(&slot, shared, sizeof(slot));
		if (++reader->tail % 1024 == 0)
			reader->ring->tail = reader->tail;
		if (slot.type != SLOT_NAME || add_text(reader, &slot))
			visit(context, &slot, reader->text.items);
	}
	reader->ring->tail = reader->tail;
}

uint64_t ring_reader_dropped(const struct ring_reader *reader)
{
	return reader->ring->dropped - reader->dropped_before;
}
