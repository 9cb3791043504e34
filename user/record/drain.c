#include "record/drain.h"

#include <bpf/libbpf.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#define BACKLOG_BYTES (4 << 20)
#define OVERRUN_NS (2 * NS_PER_MS)

static size_t stride_of(const struct event *event)
{
	return roundup((size_t)event->size_bytes, sizeof(uint64_t));
}

static int take_event(void *context, void *data, size_t size_bytes)
{
	const struct event *event = data;
	struct drain *drain = context;

	/* The ring pads its records too. */
	vec_append(&drain->incoming, event, stride_of(event));
	/* Stacks are copied until the recorder has seen them, so its batch is kept small. */
	if (drain->incoming.count >=
	    (drain->is_wanted ? BACKLOG_BYTES : drain->max_waiting_bytes)) {
		drain->watermark_ns = MIN(drain->watermark_ns, event->time_ns);
		return -ENOBUFS;
	}
	/* A ring that fills as fast as it is read is never empty, and nothing would be released. */
	return event->time_ns > drain->watermark_ns + OVERRUN_NS ? -EAGAIN : 0;
}

/* The side band comes second, so that no stack arrives before the mappings that it runs through. */
static void read_rings(struct drain *drain)
{
	uint64_t start_ns = now_ns();

	/* The recorder reads at least one event, so that the watermark always moves. */
	drain->is_behind = !drain->is_wanted && drain->incoming.count >= drain->max_waiting_bytes;
	if (!drain->is_behind) {
		drain->watermark_ns = start_ns;
		ring_buffer__consume(drain->ring);
		drain->is_behind = drain->watermark_ns < start_ns;
	}
	sideband_read(drain->sideband, &drain->incoming);
	drain->has_backlog = drain->incoming.count >= BACKLOG_BYTES;
}

static void *keep_reading(void *context)
{
	struct drain *drain = context;
	struct epoll_event ready = {};

	while (epoll_wait(drain->epoll, &ready, 1, -1) < 0 || ready.data.fd != drain->stop) {
		if (!drain->is_wanted) {
			pthread_mutex_lock(&drain->lock);
			read_rings(drain);
			pthread_mutex_unlock(&drain->lock);
		}
		eventfd_write(drain->arrivals, 1);
	}
	return NULL;
}

/* By edge: the ring is always readable under load, and the programs choose when to wake us. */
static void wake_for(struct drain *drain, int fd)
{
	epoll_ctl(drain->epoll, EPOLL_CTL_ADD, fd,
		  &(struct epoll_event){ EPOLLIN | EPOLLET, .data.fd = fd });
}

int drain_start(struct drain *drain, int ring_map, struct sideband *sideband,
		size_t max_waiting_bytes, struct error *err)
{
	*drain = (struct drain){ .sideband = sideband,
				 .max_waiting_bytes = max_waiting_bytes,
				 .arrivals = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				 .stop = eventfd(0, EFD_CLOEXEC),
				 .epoll = epoll_create1(EPOLL_CLOEXEC),
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .ring = ring_buffer__new(ring_map, take_event, drain, NULL) };
	if (!drain->ring)
		return error_set(err, -errno, "cannot map the ring buffer: %m; free some memory");
	if (drain->arrivals < 0 || drain->stop < 0 || drain->epoll < 0)
		return error_set(err, -EMFILE, "there are no descriptors left; raise `ulimit -n`");
	wake_for(drain, drain->stop);
	wake_for(drain, ring_map);
	vec_for_each(ring, &sideband->rings)
		wake_for(drain, ring->fd);
	if (pthread_create(&drain->thread, NULL, keep_reading, drain) != 0)
		return error_set(err, -EAGAIN, "cannot start a thread; raise `ulimit -u`");
	return 0;
}

struct ordered {
	uint64_t time_ns;
	const struct event *event;
};

static int compare_times(const void *left, const void *right)
{
	const struct ordered *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->event, b->event);
}

uint64_t drain_release(struct drain *drain, event_visitor *visit, void *context)
{
	scoped(vec) vec(struct ordered) order = {};
	byte_vec spare = drain->outgoing;
	eventfd_t ignored;
	uint64_t watermark_ns;

	eventfd_read(drain->arrivals, &ignored);
	drain->is_wanted = true;
	pthread_mutex_lock(&drain->lock);
	read_rings(drain);
	drain->is_wanted = false;
	drain->outgoing = drain->incoming;
	drain->incoming = spare;
	drain->incoming.count = 0;
	drain->has_backlog = false;
	for (size_t at = 0; at < drain->outgoing.count;) {
		const struct event *event = (const void *)(drain->outgoing.items + at);

		if (event->time_ns <= drain->watermark_ns)
			vec_push(&order, { event->time_ns, event });
		else
			vec_append(&drain->incoming, event, stride_of(event));
		at += stride_of(event);
	}
	watermark_ns = drain->watermark_ns;
	if (drain->is_behind)
		eventfd_write(drain->arrivals, 1);
	pthread_mutex_unlock(&drain->lock);

	vec_sort(&order, compare_times);
	vec_for_each(next, &order)
		visit(context, next->event);
	return watermark_ns;
}

void drain_cleanup(struct drain *drain)
{
	if (!drain->sideband)
		return;
	eventfd_write(drain->stop, 1);
	if (drain->thread)
		pthread_join(drain->thread, NULL);
	ring_buffer__free(drain->ring);
	close(drain->arrivals);
	close(drain->stop);
	close(drain->epoll);
	vec_free(&drain->incoming);
	vec_free(&drain->outgoing);
	*drain = (struct drain){};
}
