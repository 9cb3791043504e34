/*
 * server PORT MS [STALL_AT STALL_MS]: answers one POST at a time, after MS, and every tenth after
 * twice that. The POST numbered STALL_AT takes STALL_MS. Each is a line of served.txt: when it was
 * read and answered, its bytes, and its body. A GET is answered at once, with 404 but for /health.
 */
#include <netinet/in.h>

#include "workload.h"

#define ANSWER(status) "HTTP/1.1 " status "\r\nContent-Length: 5\r\n\r\nhello"

struct delays {
	long usual_ms;
	long stall_at;
	long stall_ms;
	long count;
};

/* It wakes early, and spins for the rest. */
KEEP static void take_time(double until_ms)
{
	double nap_ms = until_ms - clock_ms(CLOCK_MONOTONIC) - 1;

	usleep(nap_ms > 0 ? (useconds_t)(nap_ms * 1000) : 0);
	while (clock_ms(CLOCK_MONOTONIC) < until_ms)
		;
}

static int serve(int client, struct delays *delays, FILE *log)
{
	char request[8192] = "";
	ssize_t length = read(client, request, sizeof(request) - 1);
	double read_ms = clock_ms(CLOCK_MONOTONIC);
	const char *body = strstr(request, "\r\n\r\n");

	if (length <= 0 || !body)
		return 0;
	if (*request == 'G')
		return dprintf(client,
			       strstr(request, "/health") ? ANSWER("200 OK") : ANSWER("404 No"));
	delays->count++;
	take_time(read_ms + (double)(delays->count == delays->stall_at ? delays->stall_ms
				     : delays->count % 10	       ? delays->usual_ms
								       : 2 * delays->usual_ms));
	fprintf(log, "%.3f %.3f %zd %s\n", read_ms, clock_ms(CLOCK_MONOTONIC), length, body + 4);
	fflush(log);
	return dprintf(client,
		       delays->stall_at ? ANSWER("200 OK\r\nConnection: close") : ANSWER("200 OK"));
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { AF_INET,
				       htons(argument(argc, argv, 1, 0)),
				       { htonl(INADDR_LOOPBACK) } };
	struct delays delays = { argument(argc, argv, 2, 0), argument(argc, argv, 3, 0),
				 argument(argc, argv, 4, 0) };
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	FILE *log = fopen("served.txt", "w");

	if (!log || bind(listener, (void *)&address, sizeof(address)) ||
	    listen(listener, SOMAXCONN))
		exit(1);
	/* One that stalls closes each connection, so that its queue is served in order. */
	for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client)) {
		while (serve(client, &delays, log) > 0 && !delays.stall_at)
			;
	}
	exit(1);
}
