#include "report/server.h"

#include <netinet/in.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "analysis/merge.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

enum MHD_Result server_answer(struct MHD_Connection *connection, unsigned int status,
			      const char *type, char *body, size_t size_bytes)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(size_bytes, body, MHD_RESPMEM_MUST_FREE);
	enum MHD_Result result;

	MHD_add_response_header(response, "Content-Type", type);
	MHD_add_response_header(response, "Cache-Control", "no-store");
	MHD_add_response_header(response, "Referrer-Policy", "no-referrer");
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result answer_text(struct MHD_Connection *connection, unsigned int status,
				   const char *text)
{
	return server_answer(connection, status, PLAIN_TEXT, xstrdup(text), strlen(text));
}

/* It changes when the capture grows, or is replaced. */
static char *state_of(const char *path)
{
	struct stat status = {};

	stat(path, &status);
	return string_printf("%lu-%ld-%ld", status.st_ino, status.st_size, status.st_mtime);
}

static enum MHD_Result answer_report(const struct server *server, struct MHD_Connection *connection,
				     const struct report_format *format, const char *type)
{
	scoped(memory) char *state = state_of(server->capture_path);
	struct report_options options = server->report;
	scoped(profile) struct profile profile = {};
	size_t size_bytes;
	struct error err;
	char *body;
	FILE *out;

	if (profile_load_paths(&profile, &server->capture_path, 1, server->profile, &err) != 0)
		return answer_text(connection, MHD_HTTP_INTERNAL_SERVER_ERROR, err.text);
	options.served_state = state;
	out = open_memstream(&body, &size_bytes);
	format->write(out, &profile, &options, &err);
	fclose(out);
	return server_answer(connection, MHD_HTTP_OK, type, body, size_bytes);
}

/* In the same time whatever the guess. */
static bool has_token(const struct server *server, const char *path)
{
	int difference = 0;

	if (strlen(path) < TOKEN_LENGTH + 2 || path[TOKEN_LENGTH + 1] != '/')
		return false;
	for (int i = 0; i < TOKEN_LENGTH; i++)
		difference |= path[i + 1] ^ server->token[i];
	return !difference;
}

static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_bytes, void **request)
{
	const struct server *server = context;
	scoped(memory) char *state = NULL;

	if (!has_token(server, path))
		return answer_text(connection, MHD_HTTP_FORBIDDEN,
				   "Use the whole address that opscope view printed.\n");
	path += TOKEN_LENGTH + 2;
	if (!*path)
		return answer_report(server, connection, &html_format, "text/html; charset=utf-8");
	if (strcmp(path, "trace.pftrace") == 0)
		return answer_report(server, connection, &perfetto_format,
				     "application/octet-stream");
	if (strcmp(path, "state") == 0)
		return answer_text(connection, MHD_HTTP_OK, state = state_of(server->capture_path));
	return answer_text(connection, MHD_HTTP_NOT_FOUND, "There is no such page.\n");
}

int server_start(struct server *server, uint16_t port, struct error *err)
{
	struct sockaddr_in loopback = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
	uint64_t secret[2];

	if (getrandom(secret, sizeof(secret), 0) != sizeof(secret))
		return error_set(err, -errno,
				 "cannot make a token: %m; write the page with `opscope report -o "
				 "report.html`");
	snprintf(server->token, sizeof(server->token), "%016lx%016lx", secret[0], secret[1]);
	server->profile.wants_timeline = true;
	server->daemon = MHD_start_daemon(MHD_USE_INTERNAL_POLLING_THREAD, port, NULL, NULL, handle,
					  server, MHD_OPTION_SOCK_ADDR, &loopback,
					  MHD_OPTION_CONNECTION_TIMEOUT, 60, MHD_OPTION_END);
	if (!server->daemon)
		return error_set(
			err, -EADDRINUSE,
			"cannot listen on port %u: %m; choose another, or leave out --port", port);
	snprintf(server->address, sizeof(server->address), "http://127.0.0.1:%u/%s/",
		 MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_BIND_PORT)->port,
		 server->token);
	return 0;
}

void server_cleanup(struct server *server)
{
	if (server->daemon)
		MHD_stop_daemon(server->daemon);
}
