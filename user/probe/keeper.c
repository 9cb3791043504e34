#include "probe/keeper.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/proc.h"
#include "base/table.h"
#include "probe/trace_events.h"

#define KEEPER_SOCKET 3
#define CLOSER_STACK_BYTES (64 << 10)
#define EXPIRY_PERIOD_MS 1000

enum verb {
	ATTACH, /* carries the program and the file, and the points follow it */
	DETACH,
	FINISH_DETACHING,
};

struct message {
	enum verb verb;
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

struct held {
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

/* A close waits out RCU grace periods, and several can wait together. */
static void release(struct held *held, int *link)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, CLOSER_STACK_BYTES);
	if (pthread_create(&thread, &attributes, close_descriptor, (void *)(intptr_t)*link) != 0)
		close(*link);
	pthread_attr_destroy(&attributes);
	table_remove(&held->links, link);
}

static int attach(struct held *held, const struct uprobe_request *request)
{
	scoped(memory) char *path = string_printf("/proc/self/fd/%d", request->file);
	int id = ++held->last_id;
	int link;

	if (!held->has_uprobe_multi)
		return trace_events_attach(&held->events, id, request) ?: id;
	link = uprobe_link_many(request, path);
	if (link < 0)
		return link;
	*table_get(&held->links, &id, int) = link;
	return id;
}

static void detach(struct held *held, int id)
{
	int *link = table_find(&held->links, &id);

	if (link)
		release(held, link);
	else
		trace_events_detach(&held->events, id);
}

static bool serve_attach(struct held *held, const struct message *message, const int *fds)
{
	size_t size_bytes = message->count * sizeof(struct probe_point);
	scoped(memory) struct probe_point *points = xmalloc(size_bytes);
	scoped(fd) int program = fds[0];
	scoped(fd) int file = fds[1];
	int result;

	if (recv(KEEPER_SOCKET, points, size_bytes, MSG_WAITALL) != (ssize_t)size_bytes)
		return false;
	result = attach(held, &(struct uprobe_request){ program, file, message->pid, points,
							message->count });
	return send(KEEPER_SOCKET, &result, sizeof(result), MSG_NOSIGNAL) > 0;
}

static size_t thread_count(void)
{
	scoped(vec) id_vec threads = proc_list_threads(getpid());

	return threads.count;
}

static void finish_detaching(void)
{
	while (thread_count() > 1)
		usleep(2000);
}

static bool serve(struct held *held)
{
	struct message message;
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
	if (message.verb == ATTACH)
		return serve_attach(held, &message, fds);
	if (message.verb == FINISH_DETACHING) {
		finish_detaching();
		return send(KEEPER_SOCKET, "", 1, MSG_NOSIGNAL) > 0;
	}
	detach(held, message.link);
	return true;
}

static void serve_with_uprobe_multi(void)
{
	struct held held = { .has_uprobe_multi = true };

	while (serve(&held))
		;
	table_for_each(int, link, &held.links)
		release(&held, link);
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
	struct held held = {};

	if (trace_events_open(&held.events, &greeting.failure) == 0) {
		bpf_obj_get_info_by_fd(held.events.base_cookies, &map, &(uint32_t){ sizeof(map) });
		greeting.base_cookies = map.id;
		tracefs_remove_stale(&held.events.tracefs);
	}
	send(KEEPER_SOCKET, &greeting, sizeof(greeting), MSG_NOSIGNAL);
	while (serve(&held))
		await_message(&held.events);
	trace_events_cleanup(&held.events);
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
	int sockets[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
		return error_set(err, -errno, "cannot make a socket: %m; raise `ulimit -n`");
	pid = fork();
	if (pid == 0)
		run_keeper(sockets[1], features);
	close(sockets[1]);
	if (pid < 0) {
		close(sockets[0]);
		return error_set(err, -EAGAIN, "cannot start a process: %m; raise `ulimit -u`");
	}
	*keeper = (struct keeper){ .pid = pid, .socket = sockets[0], .base_cookies = -1 };
	keeper->has_uprobe_multi = features->has_uprobe_multi;
	if (!keeper->has_uprobe_multi)
		receive_greeting(keeper);
	return 0;
}

int keeper_prepare_object(const struct keeper *keeper, struct bpf_object *object)
{
	struct bpf_map *base_cookies = bpf_object__find_map_by_name(object, "base_cookies");
	struct bpf_program *program;

	bpf_object__for_each_program(program, object)
	{
		if (keeper->has_uprobe_multi &&
		    starts_with(bpf_program__section_name(program), "uprobe"))
			bpf_program__set_expected_attach_type(program, BPF_TRACE_UPROBE_MULTI);
	}
	if (!base_cookies || keeper->base_cookies < 0)
		return 0;
	return bpf_map__reuse_fd(base_cookies, keeper->base_cookies);
}

int keeper_attach(struct keeper *keeper, const struct uprobe_request *request)
{
	struct message message = { .pid = request->pid, .count = request->count };
	struct iovec parts[] = { { &message, sizeof(message) },
				 { (void *)request->points,
				   request->count * sizeof(*request->points) } };
	union descriptor_pair control = {};
	struct msghdr header = { .msg_iov = parts,
				 .msg_iovlen = 2,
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
	if (sendmsg(keeper->socket, &header, MSG_NOSIGNAL) !=
		    (ssize_t)(parts[0].iov_len + parts[1].iov_len) ||
	    recv(keeper->socket, &result, sizeof(result), MSG_WAITALL) != sizeof(result))
		return -EPIPE;
	return result;
}

void keeper_detach(struct keeper *keeper, int link)
{
	struct message message = { DETACH, link };

	if (link > 0)
		send(keeper->socket, &message, sizeof(message), MSG_NOSIGNAL);
}

void keeper_finish_detaching(struct keeper *keeper)
{
	struct message message = { FINISH_DETACHING };
	char done;

	if (send(keeper->socket, &message, sizeof(message), MSG_NOSIGNAL) > 0)
		recv(keeper->socket, &done, sizeof(done), 0);
}

bool keeper_has_died(const struct keeper *keeper)
{
	return poll(&(struct pollfd){ keeper->socket, POLLRDHUP }, 1, 0) > 0;
}

void keeper_dismiss(struct keeper *keeper)
{
	if (keeper->pid)
		shutdown(keeper->socket, SHUT_WR);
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
