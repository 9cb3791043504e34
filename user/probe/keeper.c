#include "probe/keeper.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/proc.h"
#include "base/table.h"

#define KEEPER_SOCKET 3
#define CLOSER_STACK_BYTES (64 << 10)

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

struct held {
	const struct features *features;
	struct table links; /* an id_vec of descriptors, by id */
	int last_id;
	size_t single_probes;
};

static void *close_descriptor(void *fd)
{
	close((int)(intptr_t)fd);
	return NULL;
}

/* A close waits out RCU grace periods, and several can wait together. */
static void release(struct held *held, id_vec *fds)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, CLOSER_STACK_BYTES);
	vec_for_each(fd, fds) {
		if (pthread_create(&thread, &attributes, close_descriptor, (void *)(intptr_t)*fd) !=
		    0)
			close((int)*fd);
	}
	pthread_attr_destroy(&attributes);
	held->single_probes -= held->features->has_uprobe_multi ? 0 : fds->count;
	vec_free(fds);
	table_remove(&held->links, fds);
}

static int attach(struct held *held, const struct uprobe_request *request)
{
	scoped(memory) char *path = string_printf("/proc/self/fd/%d", request->file);
	bool is_multi = held->features->has_uprobe_multi;
	int id = ++held->last_id;
	id_vec *fds;

	if (!is_multi && held->single_probes + request->count > KEEPER_MAX_SINGLE_PROBES)
		return -E2BIG;
	fds = table_get(&held->links, &id, id_vec);
	for (size_t i = 0; i < (is_multi ? 1 : request->count); i++) {
		int fd = is_multi ? uprobe_link_many(request, path)
				  : uprobe_link_one(request, i, path, held->features->uprobe_pmu);

		if (fd < 0) {
			release(held, fds);
			return fd;
		}
		vec_push(fds, fd);
		held->single_probes += !is_multi;
	}
	return id;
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
	id_vec *link;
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
	link = table_find(&held->links, &message.link);
	if (link)
		release(held, link);
	return true;
}

/* It has a name and a session of its own, to be out of reach of whatever kills the recorder. */
__attribute__((noreturn)) static void run_keeper(int socket, const struct features *features)
{
	struct held held = { .features = features };
	sigset_t signals;

	sigfillset(&signals);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	setsid();
	prctl(PR_SET_NAME, "probe-keeper");
	dup2(socket, KEEPER_SOCKET);
	close_range(0, KEEPER_SOCKET - 1, 0);
	close_range(KEEPER_SOCKET + 1, ~0U, 0);
	while (serve(&held))
		;
	table_for_each(id_vec, link, &held.links)
		release(&held, link);
	/* Exiting would kill the threads that are still removing probes. */
	finish_detaching();
	_exit(0);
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
	*keeper = (struct keeper){ .pid = pid, .socket = sockets[0] };
	return 0;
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
	keeper->pid = 0;
}
