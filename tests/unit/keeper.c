/* The recorder's side of the keeper's socket, against a stand-in that attaches nothing. */
#include "probe/keeper.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "support/fixture.h"

#define POINTS 100000 /* more than a socket's buffer holds */
#define LINK 7

static void on_signal(int number)
{
}

/* Signals the sender once the points have begun to come. Answers only if they all come. */
static void stand_in(int socket, const struct probe_point *points)
{
	size_t size_bytes = POINTS * sizeof(*points);
	char *received = xmalloc(size_bytes), message[16];

	recv(socket, message, sizeof(message), MSG_WAITALL);
	recv(socket, received, 1, MSG_PEEK);
	kill(getppid(), SIGUSR1);
	if (recv(socket, received, size_bytes, MSG_WAITALL) == (ssize_t)size_bytes &&
	    memcmp(received, points, size_bytes) == 0)
		send(socket, &(int){ LINK }, sizeof(int), 0);
	_exit(0);
}

TEST(a_signal_does_not_cut_a_request_short)
{
	scoped(memory) struct probe_point *points = xcalloc(POINTS, sizeof(*points));
	struct uprobe_request request = { .pid = getpid(), .points = points, .count = POINTS };
	int sockets[2], link;
	pid_t child;

	for (int i = 0; i < POINTS; i++)
		points[i].offset = i;
	signal(SIGUSR1, on_signal);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
	child = fork();
	if (child == 0) {
		close(sockets[0]);
		stand_in(sockets[1], points);
	}
	close(sockets[1]);
	request.program = request.file = STDERR_FILENO;
	link = keeper_attach(&(struct keeper){ .socket = sockets[0] }, &request);
	close(sockets[0]);
	waitpid(child, NULL, 0);
	assert_int_equal(link, LINK);
}

int main(void)
{
	const struct CMUnitTest tests[] = { IN_FIXTURE(a_signal_does_not_cut_a_request_short) };

	return RUN_TESTS(tests);
}
