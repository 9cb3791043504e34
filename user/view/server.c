#include "view/server.h"

#include <netinet/in.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "analysis/recordings/merge.h"
#include "view/peer.h"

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

/* A text that changes when the capture grows or is replaced, which the page polls. */
static char *state_of(const struct server *server)
{
	struct stat status = {};

	if (server->files.holds_descriptors)
		fstat(vec_last(&server->files.list)->fd, &status);
	else
		stat(server->capture_path, &status);
	return string_printf("%lu-%ld-%ld", status.st_ino, status.st_size, status.st_mtime);
}

/* A directory gains and loses captures. A pipe, or a file of root's, cannot be opened again. */
static int load(struct server *server, struct profile *profile, struct error *err)
{
	int result = 0;

	if (!server->files.holds_descriptors) {
		capture_files_cleanup(&server->files);
		result = capture_files_add(&server->files, server->capture_path, err);
	}
	return result ?: profile_load_files(profile, &server->files, server->profile, err);
}

static enum MHD_Result answer_report(struct server *server, struct MHD_Connection *connection,
				     const struct report_format *format, const char *type)
{
	scoped(memory) char *state = state_of(server);
	struct report_options options = server->report;
	scoped(profile) struct profile profile = {};
	size_t size_bytes;
	struct error err;
	char *body;
	FILE *out;

	if (load(server, &profile, &err) != 0)
		return answer_text(connection, MHD_HTTP_INTERNAL_SERVER_ERROR, err.text);
	options.served_state = state;
	out = open_memstream(&body, &size_bytes);
	report_write(out, format, &profile, &options, &err);
	fclose(out);
	return server_answer(connection, MHD_HTTP_OK, type, body, size_bytes);
}

/* Compares in constant time, so that timing does not give the token away. */
static bool has_token(const struct server *server, const char *path)
{
	int difference = 0;

	if (strlen(path) < TOKEN_LENGTH + 2 || path[TOKEN_LENGTH + 1] != '/')
		return false;
	for (int i = 0; i < TOKEN_LENGTH; i++)
		difference |= path[i + 1] ^ server->token[i];
	return !difference;
}

/* Another user may have read the ticket. The Host header stops their use of it by DNS rebinding. */
static bool may_use_ticket(const struct server *server, struct MHD_Connection *connection,
			   const char *path)
{
	const char *host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host");

	return *server->ticket && strcmp(path, server->ticket) == 0 && host &&
	       (strcmp(host, "127.0.0.1") == 0 || starts_with(host, "127.0.0.1:")) &&
	       peer_is_own_user(
		       MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
			       ->connect_fd);
}

static enum MHD_Result redirect_to_token(struct server *server, struct MHD_Connection *connection)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(0, "", MHD_RESPMEM_PERSISTENT);
	enum MHD_Result result;

	*server->ticket = '\0';
	MHD_add_response_header(response, "Location", server->address);
	MHD_add_response_header(response, "Cache-Control", "no-store");
	result = MHD_queue_response(connection, MHD_HTTP_SEE_OTHER, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_bytes, void **request)
{
	struct server *server = context;
	scoped(memory) char *state = NULL;

	if (may_use_ticket(server, connection, path))
		return redirect_to_token(server, connection);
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
		return answer_text(connection, MHD_HTTP_OK, state = state_of(server));
	return answer_text(connection, MHD_HTTP_NOT_FOUND, "There is no such page.\n");
}

int server_start(struct server *server, uint16_t port, struct error *err)
{
	struct sockaddr_in loopback = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
	uint64_t secret[3];

	if (getrandom(secret, sizeof(secret), 0) != sizeof(secret))
		return error_set(err, -errno,
				 "cannot make a token: %m; write the page with `opscope report -o "
				 "report.html`");
	snprintf(server->token, sizeof(server->token), "%016lx%016lx", secret[0], secret[1]);
	snprintf(server->ticket, sizeof(server->ticket), "/open/%016lx", secret[2]);
	server->profile.wants_timeline = true;
	server->daemon = MHD_start_daemon(MHD_USE_INTERNAL_POLLING_THREAD, port, NULL, NULL, handle,
					  server, MHD_OPTION_SOCK_ADDR, &loopback,
					  MHD_OPTION_CONNECTION_TIMEOUT, 60, MHD_OPTION_END);
	if (!server->daemon)
		return error_set(
			err, -EADDRINUSE,
			"cannot listen on port %u: %m; choose another, or leave out --port", port);
	port = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_BIND_PORT)->port;
	snprintf(server->address, sizeof(server->address), "http://127.0.0.1:%u/%s/", port,
		 server->token);
	snprintf(server->ticket_address, sizeof(server->ticket_address), "http://127.0.0.1:%u%s",
		 port, server->ticket);
	return 0;
}

void server_cleanup(struct server *server)
{
	if (server->daemon)
		MHD_stop_daemon(server->daemon);
	capture_files_cleanup(&server->files);
}
