/*
 * Serves a capture's HTML report and trace on loopback, to whoever has a random token.
 *
 * Every user can read a browser's command line, so the browser is given a ticket in place of the
 * token. The ticket redirects to the token once, and only over a connection that our own user has
 * made. A private file would not do, as a browser in a snap or a Flatpak cannot read ours.
 */
#pragma once

#include <microhttpd.h>

#include "capture/files.h"
#include "report/report.h"

#define TOKEN_LENGTH 32

/* Set the first four. */
struct server {
	const char *capture_path;
	struct profile_options profile;
	struct report_options report;
	struct capture_files files; /* of capture_path */

	struct MHD_Daemon *daemon;
	char token[TOKEN_LENGTH + 1];
	char address[80];
	char ticket[32]; /* a path, or empty once it has been used */
	char ticket_address[80];
};

/* Port 0 is any that is free. A thread of its own answers, and reads the capture anew each time. */
int server_start(struct server *server, uint16_t port, struct error *err);
void server_cleanup(struct server *server);

/* Takes over the body. */
enum MHD_Result server_answer(struct MHD_Connection *connection, unsigned int status,
			      const char *type, char *body, size_t size_bytes);
