#include "probe/trace_events.h"

#include <bpf/bpf.h>
#include <pthread.h>
#include <sched.h>
#include <sys/stat.h>

#include "base/vec.h"
#include "host/perf.h"
#include "trace_event_maps.h"

/* How long an unused event stays. It keeps its file open, and slows the defining of others. */
#define IDLE_NS (10 * NS_PER_S)

typedef vec(struct probe_point) point_vec;

/* An event's key is this, followed by its points. */
struct event_key {
	uint64_t device;
	uint64_t inode;
	struct timespec changed; /* overlayfs keeps the inode's number when it copies a file up */
	uint32_t program;
	uint32_t copy; /* a process that has the same probes twice needs two events */
};

_Static_assert(sizeof(struct event_key) == 40 && sizeof(struct probe_point) == 32,
	       "padding would be compared with the key");

struct trace_event {
	uint32_t number;
	int perf_id;
	int program_link;
	id_vec pids; /* of its links, with 0 for every process */
	uint64_t idle_since_ns;
};

/* What turns an event on for a process. A link has one for each of its events. */
struct subscription {
	struct trace_event *event;
	uint32_t pid;
	int perf_event;
};

typedef vec(struct subscription) subscription_vec;

int trace_events_open(struct trace_events *events, struct error *err)
{
	int result;

	*events = (struct trace_events){ .base_cookies = -1 };
	result = tracefs_open(&events->tracefs, err);
	if (result)
		return result;
	events->base_cookies =
		bpf_map_create(BPF_MAP_TYPE_HASH, "base_cookies", sizeof(struct event_link_key),
			       sizeof(uint64_t), MAX_EVENT_LINKS, NULL);
	if (events->base_cookies < 0)
		return error_set(err, -errno, "cannot make a BPF map: %m; free some memory");
	return 0;
}

static struct perf_event_attr attributes_of(const struct trace_event *event)
{
	/* The kernel sets breakpoints and runs programs whether or not the event is counting. */
	return (struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT,
					 .config = event->perf_id,
					 .disabled = true };
}

struct program_job {
	struct trace_event *event;
	int program;
};

/*
 * A program is attached through a perf event, but runs for all that are open on the trace event. So
 * it is attached once, through a perf event that selects no process: that of a thread which exits
 * at once. enable_on_exec keeps breakpoints out of the keeper while the thread lives.
 */
static void *attach_program(void *context)
{
	const struct program_job *job = context;
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = job->event->number);
	struct perf_event_attr attributes = attributes_of(job->event);
	scoped(fd) int perf_event = -1;

	attributes.enable_on_exec = true;
	perf_event = perf_open(&attributes, 0, -1);
	if (perf_event < 0)
		job->event->program_link = perf_event;
	else
		job->event->program_link =
			bpf_link_create(job->program, perf_event, BPF_PERF_EVENT, &options);
	return NULL;
}

static int define(struct trace_events *events, struct trace_event *event,
		  const struct uprobe_request *request)
{
	struct program_job job = { event, request->program };
	pthread_t thread;

	event->number = ++events->last_event;
	event->perf_id = tracefs_define(&events->tracefs, event->number, request);
	if (event->perf_id < 0)
		return event->perf_id;
	event->program_link = -EAGAIN;
	if (pthread_create(&thread, NULL, attach_program, &job) == 0)
		pthread_join(thread, NULL);
	if (event->program_link >= 0)
		return 0;
	tracefs_remove(&events->tracefs, event->number);
	return event->program_link;
}

static void remove_event(struct trace_events *events, struct trace_event *event)
{
	close(event->program_link);
	tracefs_remove(&events->tracefs, event->number);
	vec_free(&event->pids);
	table_remove(&events->events, event);
}

/* The program runs once for each hit, so an event can serve only one link of a process. */
static bool can_serve(const struct trace_event *event, uint32_t pid)
{
	vec_for_each(served, &event->pids) {
		if (*served == pid || !*served || !pid)
			return false;
	}
	return true;
}

static int make_key(struct event_key *key, const struct uprobe_request *request)
{
	struct bpf_prog_info program = {};
	uint32_t size_bytes = sizeof(program);
	struct stat file;

	if (fstat(request->file, &file) != 0 ||
	    bpf_obj_get_info_by_fd(request->program, &program, &size_bytes) != 0)
		return -errno;
	*key = (struct event_key){ .device = file.st_dev,
				   .inode = file.st_ino,
				   .changed = file.st_ctim,
				   .program = program.id };
	return 0;
}

/* Finds an event with exactly the request's points that can serve the process, or defines one. */
static int find_event(struct trace_events *events, const struct uprobe_request *request,
		      uint32_t pid, struct trace_event **found)
{
	size_t points_bytes = request->count * sizeof(*request->points);
	scoped(memory) struct event_key *key = xmalloc(sizeof(*key) + points_bytes);
	int result = make_key(key, request);

	if (result)
		return result;
	memcpy(key + 1, request->points, points_bytes);
	do {
		*found = table_get_bytes(&events->events, key, sizeof(*key) + points_bytes,
					 sizeof(**found));
		key->copy++;
	} while (!can_serve(*found, pid));
	if (!(*found)->number)
		result = define(events, *found, request);
	if (result)
		table_remove(&events->events, *found);
	return result;
}

static void unsubscribe(struct trace_events *events, const struct subscription *subscription)
{
	struct trace_event *event = subscription->event;

	fd_cleanup(&subscription->perf_event);
	bpf_map_delete_elem(events->base_cookies,
			    &(struct event_link_key){ event->number, subscription->pid });
	for (size_t i = event->pids.count; i-- > 0;) {
		if (event->pids.items[i] == subscription->pid)
			vec_remove(&event->pids, i, 1);
	}
	event->idle_since_ns = now_ns();
}

/* The kernel selects by the memory of the perf event's thread, and so takes in every thread. */
static int subscribe(struct trace_events *events, subscription_vec *link,
		     const struct uprobe_request *request, uint64_t base_cookie)
{
	uint32_t pid = request->pid == EVERY_PROCESS ? 0 : request->pid;
	struct subscription *subscription;
	struct perf_event_attr attributes;
	struct trace_event *event;
	int result = find_event(events, request, pid, &event);

	if (result)
		return result;
	vec_push(&event->pids, pid);
	subscription = vec_push(link, { event, pid, -1 });
	result = bpf_map_update_elem(events->base_cookies,
				     &(struct event_link_key){ event->number, pid }, &base_cookie,
				     BPF_ANY);
	if (result)
		return result;
	attributes = attributes_of(event);
	subscription->perf_event = pid ? perf_open(&attributes, request->pid, -1)
				       : perf_open(&attributes, -1, sched_getcpu());
	return MIN(subscription->perf_event, 0);
}

/* Attaches the volatile points, or the others, with their cookies relative to the first one's. */
static int attach_part(struct trace_events *events, subscription_vec *link,
		       struct uprobe_request request, bool is_volatile)
{
	scoped(vec) point_vec points = {};
	uint64_t base_cookie = 0;

	for (size_t i = 0; i < request.count; i++) {
		struct probe_point point = request.points[i];

		if (point.is_volatile != is_volatile)
			continue;
		if (!points.count)
			base_cookie = point.cookie;
		vec_push(&points, { point.offset, point.cookie ^ base_cookie, point.semaphore });
	}
	request.points = points.items;
	request.count = points.count;
	return points.count ? subscribe(events, link, &request, base_cookie) : 0;
}

static void remove_link(struct trace_events *events, subscription_vec *link)
{
	vec_for_each(subscription, link)
		unsubscribe(events, subscription);
	vec_free(link);
	table_remove(&events->links, link);
}

int trace_events_attach(struct trace_events *events, int id, const struct uprobe_request *request)
{
	subscription_vec *link = table_get(&events->links, &id, subscription_vec);
	int result = attach_part(events, link, *request, false);

	if (!result)
		result = attach_part(events, link, *request, true);
	if (result)
		remove_link(events, link);
	return result;
}

void trace_events_detach(struct trace_events *events, int id)
{
	subscription_vec *link = table_find(&events->links, &id);

	if (link)
		remove_link(events, link);
}

bool trace_events_expire(struct trace_events *events)
{
	bool has_idle = false;

	table_for_each(struct trace_event, event, &events->events) {
		if (event->pids.count)
			continue;
		if (now_ns() - event->idle_since_ns >= IDLE_NS)
			remove_event(events, event);
		else
			has_idle = true;
	}
	return has_idle;
}

void trace_events_cleanup(struct trace_events *events)
{
	table_for_each(subscription_vec, link, &events->links)
		remove_link(events, link);
	table_for_each(struct trace_event, event, &events->events)
		remove_event(events, event);
	fd_cleanup(&events->base_cookies);
	tracefs_cleanup(&events->tracefs);
}
