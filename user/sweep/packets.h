/* Times requests by their packets on loopback, from the first byte in to the last byte out. */
#pragma once

#include "base/table.h"
#include "sweep/figures.h"
#include "sweep/statistics.h"

struct packet_timing {
	struct packets_bpf *bpf;
	struct ring_buffer *ring; /* NULL if it could not be watched */
	int socket;
	struct table exchanges; /* under way, by the client's port */
	sample_vec times_ms;
	double bytes[2]; /* in, and out */
	double packets[2];
};

void packet_timing_open(struct packet_timing *timing, uint16_t port);
void packet_timing_drain(struct packet_timing *timing);
/* Leaves the figures out unless it saw just that many requests. */
void packet_timing_report(struct packet_timing *timing, size_t requests, cJSON *result);
void packet_timing_cleanup(struct packet_timing *timing);
