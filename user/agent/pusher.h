/* A bounded queue of requests to one server, sent in turn and tried again for a while. */
#pragma once

#include <curl/curl.h>

#include "agent/metrics.h"
#include "agent/settings.h"

struct pusher {
	const struct push_settings *settings;
	struct metrics *metrics;
	CURLM *multi; /* for the agent to wait on, even with nowhere to push */
	CURL *request;
	struct curl_slist *headers;
	vec(char *) bodies; /* the first is being sent, or is next */
	size_t queued_bytes;
	bool is_sending;
	unsigned int failures; /* of the first */
	uint64_t retry_ns;
	uint64_t drops;
	bool is_failing;
	char answer[200];
	char why[CURL_ERROR_SIZE];
};

/* Clean up even if it fails. */
int pusher_open(struct pusher *pusher, const struct push_settings *settings,
		struct metrics *metrics, struct error *err);
/* Takes over the body. Past the queue's size, the oldest are dropped. */
void pusher_add(struct pusher *pusher, char *body);
/* Never waits. Returns true, with a message, when pushes begin to fail or succeed again. */
bool pusher_work(struct pusher *pusher, struct error *news);
void pusher_cleanup(struct pusher *pusher);
