#include "agent/endpoint.h"

#include <microhttpd.h>
#include <netdb.h>

#include "view/server.h"

#define MAX_CONNECTIONS 32
#define IDLE_S 30

static enum MHD_Result handle(void *metrics, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_bytes, void **request)
{
	bool is_known = strcmp(path, "/metrics") == 0;
	char *text = is_known ? metrics_text(metrics) : xstrdup("There is only /metrics.\n");

	return server_answer(connection, is_known ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND,
			     "text/plain; version=0.0.4; charset=utf-8", text, strlen(text));
}

int endpoint_open(struct endpoint *endpoint, const char *listen, const struct metrics *metrics,
		  struct error *err)
{
	const char *port = listen ? strrchr(listen, ':') : NULL;
	size_t brackets = port && *listen == '[' ? 1 : 0; /* on each side of an IPv6 address */
	scoped(memory) char *host =
		port && port > listen ? xstrndup(listen + brackets, port - listen - 2 * brackets)
				      : xstrdup("127.0.0.1");
	struct addrinfo *found;
	int failure;

	*endpoint = (struct endpoint){ .fd = -1 };
	if (!listen)
		return 0;
	failure = getaddrinfo(host, port ? port + 1 : listen,
			      &(struct addrinfo){ AI_NUMERICSERV, .ai_socktype = SOCK_STREAM },
			      &found);
	if (failure)
		return error_set(err, -EINVAL,
				 "cannot listen on %s: %s; give --listen a port, or an address "
				 "such as 0.0.0.0:9753",
				 listen, gai_strerror(failure));
	endpoint->daemon =
		MHD_start_daemon(MHD_USE_EPOLL | (found->ai_family == AF_INET6 ? MHD_USE_IPv6 : 0),
				 0, NULL, NULL, handle, (void *)metrics, MHD_OPTION_SOCK_ADDR,
				 found->ai_addr, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
				 MHD_OPTION_CONNECTION_TIMEOUT, IDLE_S, MHD_OPTION_END);
	freeaddrinfo(found);
	if (!endpoint->daemon)
		return error_set(err, -EADDRINUSE,
				 "cannot listen on %s: %m; give --listen another port, or off",
				 listen);
	endpoint->fd = MHD_get_daemon_info(endpoint->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
	snprintf(endpoint->address, sizeof(endpoint->address),
		 brackets ? "http://[%s]:%u/metrics" : "http://%s:%u/metrics", host,
		 MHD_get_daemon_info(endpoint->daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
	return 0;
}

int endpoint_serve(struct endpoint *endpoint, int most_ms)
{
	MHD_UNSIGNED_LONG_LONG wait_ms = most_ms;

	if (endpoint->daemon && MHD_run(endpoint->daemon))
		MHD_get_timeout(endpoint->daemon, &wait_ms);
	return (int)MIN(wait_ms, (unsigned int)most_ms);
}

void endpoint_cleanup(struct endpoint *endpoint)
{
	if (endpoint->daemon)
		MHD_stop_daemon(endpoint->daemon);
}
