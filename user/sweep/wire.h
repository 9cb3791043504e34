/* Requests as a server's socket sees them on loopback: from the first byte in to the last byte out.
 */
#pragma once

#include "base/table.h"
#include "sweep/figures.h"
#include "sweep/statistics.h"

struct wire {
	struct packets_bpf *bpf;
	struct ring_buffer *ring; /* NULL if it could not be watched */
	int socket;
	struct table exchanges; /* under way, by the client's port */
	sample_vec times_ms;
	double bytes[2]; /* in, and out */
	double packets[2];
};

void wire_open(struct wire *wire, uint16_t port);
void wire_drain(struct wire *wire);
/* Leaves the figures out unless it saw just that many requests. */
void wire_report(struct wire *wire, size_t requests, cJSON *result);
void wire_cleanup(struct wire *wire);
