/* The HTTP load generator: a closed loop of a few clients, or requests at a fixed rate. */
#pragma once

#include <curl/curl.h>

#include "sweep/plan.h"
#include "sweep/statistics.h"

struct load {
	const struct plan *plan;
	char *url;
	char *body;
	struct curl_slist *headers;
	CURLM *multi;
	vec(CURL *) made;
	vec(CURL *) spare;
	int timer;
};

/* What the runner's answers have said of the tokens that it generated. */
struct generation {
	sample_vec first_token_ms; /* from when the request was due */
	double later_tokens;	   /* those after each request's first, and their time */
	double later_ms;
};

/* Some requests to send, and how they fared. The caller sets the first six. */
struct batch {
	size_t count;
	bool is_timed; /* it has the plan's rate or concurrency; otherwise one is sent at a time */
	bool (*goes_on)(void *context); /* called at least ten times a second */
	void *context;
	sample_vec *latencies_ms;      /* gets those of the successes, unless it is NULL */
	struct generation *generation; /* likewise */

	size_t successes;
	size_t errors;
	bool has_timed_out;
	bool is_answered; /* with any status */
	uint64_t duration_ns;
	char failure[CURL_ERROR_SIZE]; /* the first */
};

void load_open(struct load *load, const struct plan *plan, const struct setting *setting,
	       const char *url, const char *body);
void load_send(struct load *load, struct batch *batch);
void load_cleanup(struct load *load);

/* 0 if the URL is not one of HTTP. */
uint16_t load_port_of(const char *url);
