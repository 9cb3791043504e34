#include "stacks/elf/source_lines.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/proc.h"

#define REPLY_TIMEOUT_MS 5000

struct source_lines {
	pid_t server; /* 0 once it is lost */
	int socket;
};

static void start_server(struct source_lines *lines, const struct image *dwarf)
{
	char *arguments[] = { "opscope", SOURCE_LINES_COMMAND, NULL }, *environment[] = { NULL };
	int sockets[2], given[3], count = dwarf->shared_dwarf ? 3 : 2;
	posix_spawn_file_actions_t actions;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0)
		return;
	given[0] = sockets[1];
	given[1] = dwarf->fd;
	given[2] = dwarf->shared_dwarf ? dwarf->shared_dwarf->fd : -1;
	posix_spawn_file_actions_init(&actions);
	for (int i = 0; i < count; i++) {
		/* Each is moved up first, since it may have the number that another is to get. */
		given[i] = fcntl(given[i], F_DUPFD_CLOEXEC, SERVER_SHARED_FILE + 1);
		posix_spawn_file_actions_adddup2(&actions, given[i], SERVER_SOCKET + i);
	}
	/* The server closes every descriptor after this one. */
	if (!dwarf->shared_dwarf)
		posix_spawn_file_actions_addclose(&actions, SERVER_SHARED_FILE);
	if (posix_spawn(&lines->server, "/proc/self/exe", &actions, NULL, arguments, environment) !=
	    0)
		lines->server = 0;
	posix_spawn_file_actions_destroy(&actions);
	for (int i = 0; i < count; i++)
		close(given[i]);
	close(sockets[1]);
	lines->socket = sockets[0];
}

static uint64_t ended_servers_cpu_ns;

static void stop_server(struct source_lines *lines)
{
	if (lines->server) {
		ended_servers_cpu_ns += proc_cpu_ns(lines->server);
		kill(lines->server, SIGKILL);
		waitpid(lines->server, NULL, 0);
	}
	fd_cleanup(&lines->socket);
	*lines = (struct source_lines){ .socket = -1 };
}

static void parse_reply(struct source_places *places, size_t size_bytes)
{
	const char *at = places->texts, *end = at + size_bytes;

	/* A reply that is cut short still ends each of a place's three texts. */
	memset(places->texts + size_bytes, 0, 3);
	while (at < end && places->count < SOURCE_MAX_PLACES) {
		struct source_place *place = &places->items[places->count++];

		place->function = at;
		at += strlen(at) + 1;
		place->file = at;
		at += strlen(at) + 1;
		place->line = strtoul(at, NULL, 10);
		at += strlen(at) + 1;
	}
}

static void free_lines(void *lines)
{
	stop_server(lines);
	free(lines);
}

void source_lines_prepare(struct image *image)
{
	const struct image *dwarf = image_dwarf_file(image);
	struct source_lines *lines;

	if (image->lines.data || !dwarf)
		return;
	lines = image->lines.data = xmalloc(sizeof(*lines));
	image->lines.release = free_lines;
	*lines = (struct source_lines){ .socket = -1 };
	start_server(lines, dwarf);
}

bool source_lines_find(struct image *image, uint64_t address, struct source_places *places)
{
	struct source_lines *lines;
	ssize_t size_bytes = 0;

	places->count = 0;
	image->lines.idle_rounds = 0;
	source_lines_prepare(image);
	lines = image->lines.data;
	if (!lines)
		return true;
	if (lines->server && send(lines->socket, &address, sizeof(address), MSG_NOSIGNAL) > 0 &&
	    poll(&(struct pollfd){ lines->socket, POLLIN }, 1, REPLY_TIMEOUT_MS) > 0)
		size_bytes = recv(lines->socket, places->texts, sizeof(places->texts) - 3, 0);
	if (size_bytes <= 0) {
		stop_server(lines);
		return false;
	}
	/* Every reply has one byte more, since an empty one would look like the server's end. */
	parse_reply(places, size_bytes - 1);
	return true;
}

uint64_t source_lines_cpu_ns(const struct image_set *images)
{
	uint64_t cpu_ns = ended_servers_cpu_ns;

	vec_for_each(image, &images->images) {
		const struct source_lines *lines = (*image)->lines.data;

		if (lines && lines->server)
			cpu_ns += proc_cpu_ns(lines->server);
	}
	return cpu_ns;
}

void source_lines_shed(struct image *image)
{
	const struct source_lines *lines = image->lines.data;

	if (lines->server)
		image_cache_clear(&image->lines);
}
