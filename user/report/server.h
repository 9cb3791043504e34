/* Serves a capture's HTML report and trace on loopback, to whoever has a random token. */
#pragma once

#include <microhttpd.h>

#include "report/report.h"

#define TOKEN_LENGTH 32

/* Set the first three. */
struct server {
	const char *capture_path;
	struct profile_options profile;
	struct report_options report;

	struct MHD_Daemon *daemon;
	char token[TOKEN_LENGTH + 1];
	char address[80];
};

/* Port 0 is any that is free. It answers from a thread of its own, and reads the capture anew each
 * time. */
int server_start(struct server *server, uint16_t port, struct error *err);
void server_cleanup(struct server *server);

/* Takes over the body. */
enum MHD_Result server_answer(struct MHD_Connection *connection, unsigned int status,
			      const char *type, char *body, size_t size_bytes);
