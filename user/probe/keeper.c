#include "probe/keeper.h"

#include <bpf/bpf.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/proc.h"
#include "base/spawn.h"
#include "base/table.h"
#include "probe/trace_events.h"

#define KEEPER_SOCKET 3
#define CLOSER_STACK_BYTES (64 << 10)
#define EXPIRY_PERIOD_MS 1000

enum message_kind {
	ATTACH, /* carries the program and the file, and the points follow it */
	DETACH,
	FINISH_DETACHING,
};

struct keeper_message {
	enum message_kind kind;
	int link; /* to detach */
	pid_t pid;
	uint32_t count;
};

union descriptor_pair {
	struct cmsghdr header;
	char room[CMSG_SPACE(2 * sizeof(int))];
};

/* What the keeper says first, on a kernel without uprobe_multi. */
struct greeting {
	struct error failure;
	uint32_t base_cookies; /* the map's id */
};

struct keeper_state {
	bool has_uprobe_multi;
	struct table links;	    /* with uprobe_multi: a descriptor, by id */
	struct trace_events events; /* without it */
	int last_id;
};

static void *close_descriptor(void *fd)
{
	close((int)(intptr_t)fd);
	return NULL;
}

/* Closing a link waits out RCU grace periods, so each gets a thread, and they wait together. */
static void release(struct keeper_state *state, int *link)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, CLOSER_STACK_BYTES);
	if (pthread_create(&thread, &attributes, close_descriptor, (void *)(intptr_t)*link) != 0)
		close(*link);
	pthread_attr_destroy(&attributes);
	table_remove(&state->links, link);
}

static int attach(struct keeper_state *state, const struct uprobe_request *request)
{
	int id = ++state->last_id;
	int result = state->has_uprobe_multi ? uprobe_link_many(request)
					     : trace_events_attach(&state->events, id, request);

	if (result < 0)
		return result;
	if (state->has_uprobe_multi)
		*table_get(&state->links, &id, int) = result;
	return id;
}

static void detach(struct keeper_state *state, int id)
{
	int *link = table_find(&state->links, &id);

	if (link)
		release(state, link);
	else
		trace_events_detach(&state->events, id);
}

static bool serve_attach(struct keeper_state *state, const struct keeper_message *message,
			 const int *fds)
{
	size_t size_bytes = message->count * sizeof(struct probe_point);
	scoped(memory) struct probe_point *points = xmalloc(size_bytes);
	scoped(fd) int program = fds[0];
	scoped(fd) int file = fds[1];
	int result;

	if (recv(KEEPER_SOCKET, points, size_bytes, MSG_WAITALL) != (ssize_t)size_bytes)
		return false;
	result = attach(state, &(struct uprobe_request){ .program = program,
							 .file = file,
							 .pid = message->pid,
							 .points = points,
							 .count = message->count });
	return send(KEEPER_SOCKET, &result, sizeof(result), MSG_NOSIGNAL) > 0;
}

static size_t thread_count(void)
{
	scoped(vec) id_vec threads = proc_list_threads(getpid());

	return threads.count;
}

/* Waits for the threads that release() has started. */
static void finish_detaching(void)
{
	while (thread_count() > 1)
		usleep(2000);
}

static bool serve(struct keeper_state *state)
{
	struct keeper_message message;
	union descriptor_pair control = {};
	struct msghdr header = { .msg_iov = &(struct iovec){ &message, sizeof(message) },
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control) };
	int fds[2];

	if (recvmsg(KEEPER_SOCKET, &header, MSG_WAITALL) != sizeof(message) ||
	    header.msg_flags & MSG_CTRUNC)
		return false;
	memcpy(fds, CMSG_DATA(&control.header), sizeof(fds));
	if (message.kind == ATTACH)
		return serve_attach(state, &message, fds);
	if (message.kind == FINISH_DETACHING) {
		finish_detaching();
		return send(KEEPER_SOCKET, "", 1, MSG_NOSIGNAL) > 0;
	}
	detach(state, message.link);
	return true;
}

static void serve_with_uprobe_multi(void)
{
	struct keeper_state state = { .has_uprobe_multi = true };

	while (serve(&state))
		;
	table_for_each(int, link, &state.links)
		release(&state, link);
	/* Exiting would kill the threads that are still removing probes. */
	finish_detaching();
}

static void await_message(struct trace_events *events)
{
	while (trace_events_expire(events) &&
	       poll(&(struct pollfd){ KEEPER_SOCKET, POLLIN }, 1, EXPIRY_PERIOD_MS) == 0)
		;
}

static void serve_with_trace_events(void)
{
	struct greeting greeting = {};
	struct bpf_map_info map = {};
	struct keeper_state state = {};

	if (trace_events_open(&state.events, &greeting.failure) == 0) {
		bpf_obj_get_info_by_fd(state.events.base_cookies, &map, &(uint32_t){ sizeof(map) });
		greeting.base_cookies = map.id;
		tracefs_remove_stale(&state.events.tracefs);
	}
	send(KEEPER_SOCKET, &greeting, sizeof(greeting), MSG_NOSIGNAL);
	while (serve(&state))
		await_message(&state.events);
	trace_events_cleanup(&state.events);
}

/* It has a name and a session of its own, to be out of reach of whatever kills the recorder. */
__attribute__((noreturn)) static void run_keeper(int socket, const struct features *features)
{
	sigset_t signals;

	sigfillset(&signals);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	setsid();
	prctl(PR_SET_NAME, "probe-keeper");
	dup2(socket, KEEPER_SOCKET);
	close_range(0, KEEPER_SOCKET - 1, 0);
	close_range(KEEPER_SOCKET + 1, ~0U, 0);
	if (features->has_uprobe_multi)
		serve_with_uprobe_multi();
	else
		serve_with_trace_events();
	_exit(0);
}

static void receive_greeting(struct keeper *keeper)
{
	struct greeting greeting = {};

	recv(keeper->socket, &greeting, sizeof(greeting), MSG_WAITALL);
	keeper->failure = greeting.failure;
	if (*keeper->failure.text)
		return;
	keeper->base_cookies = bpf_map_get_fd_by_id(greeting.base_cookies);
	if (keeper->base_cookies < 0)
		error_set(&keeper->failure, -errno,
			  "cannot open the probe-keeper's BPF map: %m; allow CAP_SYS_ADMIN");
}

int keeper_start(struct keeper *keeper, const struct features *features, struct error *err)
{
	int socket;
	pid_t pid = spawn_with_socket(SOCK_STREAM, &socket, err);

	if (pid < 0)
		return pid;
	if (pid == 0)
		run_keeper(socket, features);
	*keeper = (struct keeper){ .pid = pid, .socket = socket, .base_cookies = -1 };
	keeper->has_uprobe_multi = features->has_uprobe_multi;
	if (!keeper->has_uprobe_multi)
		receive_greeting(keeper);
	return 0;
}

int keeper_prepare_object(const struct keeper *keeper, struct bpf_object *object)
{
	struct bpf_map *base_cookies = bpf_object__find_map_by_name(object, "base_cookies");
	struct bpf_program *program;

	bpf_object__for_each_program(program, object) {
		if (keeper->has_uprobe_multi &&
		    starts_with(bpf_program__section_name(program), "uprobe"))
			bpf_program__set_expected_attach_type(program, BPF_TRACE_UPROBE_MULTI);
	}
	if (!base_cookies || keeper->base_cookies < 0)
		return 0;
	return bpf_map__reuse_fd(base_cookies, keeper->base_cookies);
}

/*
 * A signal cuts a long send short, even Ctrl-Z. If the rest were not sent, the keeper would take
 * later messages for points, and set breakpoints at those offsets. So a failure dismisses it.
 */
static bool send_all(int socket, const void *bytes, size_t size_bytes)
{
	for (size_t sent_bytes = 0; sent_bytes < size_bytes;) {
		ssize_t count = send(socket, (const char *)bytes + sent_bytes,
				     size_bytes - sent_bytes, MSG_NOSIGNAL);

		if (count > 0) {
			sent_bytes += count;
		} else if (errno != EINTR) {
			shutdown(socket, SHUT_WR);
			return false;
		}
	}
	return true;
}

int keeper_attach(struct keeper *keeper, const struct uprobe_request *request)
{
	struct keeper_message message = { .kind = ATTACH,
					  .pid = request->pid,
					  .count = request->count };
	union descriptor_pair control = {};
	struct msghdr header = { .msg_iov = &(struct iovec){ &message, sizeof(message) },
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control) };
	int fds[] = { request->program, request->file }, result;

	/* To the kernel, pid 0 means every process, which must never be asked for by accident. */
	if (!request->pid || !request->count)
		return -EINVAL;
	if (*keeper->failure.text)
		return -ENOTSUP;
	control.header = (struct cmsghdr){ CMSG_LEN(sizeof(fds)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(&control.header), fds, sizeof(fds));
	if (sendmsg(keeper->socket, &header, MSG_NOSIGNAL) != sizeof(message) ||
	    !send_all(keeper->socket, request->points, request->count * sizeof(*request->points)) ||
	    recv(keeper->socket, &result, sizeof(result), MSG_WAITALL) != sizeof(result))
		return -EPIPE;
	return result;
}

void keeper_detach(struct keeper *keeper, int link)
{
	struct keeper_message message = { .kind = DETACH, .link = link };

	if (link > 0)
		send(keeper->socket, &message, sizeof(message), MSG_NOSIGNAL);
}

void keeper_finish_detaching(struct keeper *keeper)
{
	struct keeper_message message = { .kind = FINISH_DETACHING };
	char done;

	if (send(keeper->socket, &message, sizeof(message), MSG_NOSIGNAL) > 0)
		recv(keeper->socket, &done, sizeof(done), 0);
}

static bool exits_within(const struct keeper *keeper, int timeout_ms)
{
	return poll(&(struct pollfd){ keeper->socket, POLLRDHUP }, 1, timeout_ms) > 0;
}

bool keeper_has_died(const struct keeper *keeper)
{
	return exits_within(keeper, 0);
}

void keeper_dismiss(struct keeper *keeper)
{
	if (keeper->pid)
		shutdown(keeper->socket, SHUT_WR);
}

void keeper_await_exit(const struct keeper *keeper, int timeout_ms)
{
	if (keeper->pid)
		exits_within(keeper, timeout_ms);
}

void keeper_cleanup(struct keeper *keeper)
{
	if (!keeper->pid)
		return;
	keeper_dismiss(keeper);
	waitpid(keeper->pid, NULL, 0);
	close(keeper->socket);
	fd_cleanup(&keeper->base_cookies);
	keeper->pid = 0;
}
