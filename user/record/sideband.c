#include "record/sideband.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "base/proc.h"
#include "events.h"
#include "host/perf.h"

#define MAX_RING_BYTES (512 << 10)
#define MIN_RING_BYTES (64 << 10)
#define ALL_RINGS_BYTES (8 << 20)

struct mmap_record {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t start, size_bytes, offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t protection, flags;
	char path[];
};

/* Ends every record. */
struct trailer {
	uint32_t pid, tid;
	uint64_t time_ns;
};

static struct perf_event_attr silent_event(void)
{
	return (struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
					 .config = PERF_COUNT_SW_DUMMY,
					 .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
					 .sample_id_all = true,
					 .use_clockid = true,
					 .clockid = CLOCK_MONOTONIC,
					 .watermark = true,
					 .wakeup_watermark = 1 };
}

/* The rings belong to events on ourselves, which report nothing and outlive every target. */
int sideband_open(struct sideband *sideband, struct error *err)
{
	scoped(vec) id_vec cpus = proc_online_cpus();
	struct perf_event_attr attributes = silent_event();

	sideband->ring_bytes = MAX_RING_BYTES;
	while (sideband->ring_bytes > MIN_RING_BYTES &&
	       sideband->ring_bytes * cpus.count > ALL_RINGS_BYTES)
		sideband->ring_bytes /= 2;
	vec_for_each(cpu, &cpus) {
		scoped(fd) int fd = perf_open(&attributes, 0, (int)*cpu);
		void *page = fd < 0 ? MAP_FAILED
				    : mmap(NULL, getpagesize() + sideband->ring_bytes,
					   PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

		if (page == MAP_FAILED)
			return error_set(
				err, -errno,
				"cannot open a perf event: %m; in a container, run it privileged");
		vec_push(&sideband->rings, { (int)*cpu, fd_take(&fd), page });
	}
	return 0;
}

void sideband_cleanup(struct sideband *sideband)
{
	vec_for_each(watcher, &sideband->watchers)
		close((int)*watcher);
	vec_for_each(ring, &sideband->rings) {
		munmap(ring->page, getpagesize() + sideband->ring_bytes);
		close(ring->fd);
	}
	vec_free(&sideband->watchers);
	vec_free(&sideband->rings);
}

/*
 * The kernel lets an inherited event write to a ring only if both are bound to one CPU. Half of the
 * descriptors are left for the target's files.
 */
static int watch_thread(struct sideband *sideband, pid_t tid)
{
	struct perf_event_attr attributes = silent_event();

	attributes.inherit = tid > 0;
	attributes.mmap = attributes.mmap2 = true;
	attributes.comm = attributes.comm_exec = true;
	vec_for_each(ring, &sideband->rings) {
		int fd = perf_open(&attributes, tid, ring->cpu);

		if (fd < 0)
			return fd == -ESRCH ? 0 : fd;
		if (fd > sysconf(_SC_OPEN_MAX) / 2 &&
		    sideband->watchers.count >= sideband->rings.count) {
			close(fd);
			return -EMFILE;
		}
		vec_push(&sideband->watchers, fd);
		if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0)
			return -errno;
	}
	return 0;
}

int sideband_watch(struct sideband *sideband, pid_t pid)
{
	scoped(vec) id_vec tids = sideband->watches_all ? (id_vec){} : proc_list_threads(pid);

	vec_for_each(tid, &tids) {
		int result = watch_thread(sideband, (pid_t)*tid);

		if (result)
			return result;
	}
	return 0;
}

int sideband_watch_all(struct sideband *sideband)
{
	sideband->watches_all = true;
	return watch_thread(sideband, -1);
}

static void push_mapping(byte_vec *events, struct event head, const struct mmap_record *record)
{
	size_t path_bytes = record->header.size - sizeof(*record) - sizeof(struct trailer);
	struct mapping_event event = { .head = head,
				       .start = record->start,
				       .end = record->start + record->size_bytes,
				       .offset = record->offset,
				       .device = makedev(record->major, record->minor),
				       .inode = record->inode };

	event.head.type = EVENT_MAPPING;
	event.head.size_bytes = sizeof(event) + path_bytes;
	vec_append(events, &event, sizeof(event));
	vec_append(events, record->path, path_bytes);
}

static void translate(const struct perf_event_header *record, byte_vec *events)
{
	const struct trailer *trailer =
		(const void *)((const char *)record + record->size - sizeof(*trailer));
	struct event head = { .time_ns = trailer->time_ns,
			      .pid = trailer->pid,
			      .tid = trailer->tid,
			      .size_bytes = sizeof(head) };

	if (record->type == PERF_RECORD_MMAP2) {
		push_mapping(events, head, (const void *)record);
	} else if (record->type == PERF_RECORD_LOST ||
		   (record->type == PERF_RECORD_COMM &&
		    record->misc & PERF_RECORD_MISC_COMM_EXEC)) {
		head.type =
			record->type == PERF_RECORD_LOST ? EVENT_MAPPINGS_LOST : EVENT_EXEC_BEGINS;
		vec_append(events, &head, sizeof(head));
	}
}

static void read_ring(struct perf_event_mmap_page *page, size_t ring_bytes, byte_vec *events)
{
	uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
	const char *data = (const char *)page + getpagesize();
	uint64_t record[(UINT16_MAX + 1) / sizeof(uint64_t)];

	for (uint64_t tail = page->data_tail; tail < head;) {
		size_t start = tail % ring_bytes;
		size_t size_bytes = ((const struct perf_event_header *)(data + start))->size;
		size_t before_wrap = MIN(size_bytes, ring_bytes - start);

		memcpy(record, data + start, before_wrap);
		memcpy((char *)record + before_wrap, data, size_bytes - before_wrap);
		translate((const void *)record, events);
		tail += size_bytes;
	}
	__atomic_store_n(&page->data_tail, head, __ATOMIC_RELEASE);
}

void sideband_read(struct sideband *sideband, byte_vec *events)
{
	vec_for_each(ring, &sideband->rings)
		read_ring(ring->page, sideband->ring_bytes, events);
}
