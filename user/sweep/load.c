#include "sweep/load.h"

#include <sys/timerfd.h>

#include "base/http.h"

#define POLL_MS 100
#define FIRST_BAD_STATUS 300

uint16_t load_port_of(const char *url)
{
	CURLU *parsed = curl_url();
	char *port = NULL;
	uint16_t number;

	if ((strncasecmp(url, "http://", 7) == 0 || strncasecmp(url, "https://", 8) == 0) &&
	    curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK)
		curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT);
	number = port ? strtoul(port, NULL, 10) : 0;
	curl_free(port);
	curl_url_cleanup(parsed);
	return number;
}

void load_open(struct load *load, const struct plan *plan, const struct setting *setting,
	       const char *url, const char *body)
{
	bool has_type = false;

	*load = (struct load){ plan,
			       setting_fill(setting, plan, url),
			       body ? setting_fill(setting, plan, body) : NULL,
			       curl_slist_append(NULL, "Expect:"),
			       curl_multi_init(),
			       .timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC) };
	vec_for_each(header, &plan->headers) {
		scoped(memory) char *filled = setting_fill(setting, plan, *header);

		has_type |= strncasecmp(filled, "Content-Type:", strlen("Content-Type:")) == 0;
		load->headers = curl_slist_append(load->headers, filled);
	}
	if (body && !has_type && strchr("{[", body[strspn(body, " \t\r\n")]))
		load->headers = curl_slist_append(load->headers, "Content-Type: application/json");
	curl_multi_setopt(load->multi, CURLMOPT_MAXCONNECTS, (long)MAX_IN_FLIGHT);
}

static size_t discard(const char *bytes, size_t size, size_t count, void *unused)
{
	return size * count;
}

static CURL *make_request(const struct load *load)
{
	CURL *request = http_new_request();

	curl_easy_setopt(request, CURLOPT_URL, load->url);
	curl_easy_setopt(request, CURLOPT_PROXY, "");
	curl_easy_setopt(request, CURLOPT_HTTPHEADER, load->headers);
	curl_easy_setopt(request, CURLOPT_WRITEFUNCTION, discard);
	curl_easy_setopt(request, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(request, CURLOPT_TIMEOUT_MS,
			 (long)howmany(load->plan->timeout_ns, NS_PER_MS));
	if (load->body)
		curl_easy_setopt(request, CURLOPT_POSTFIELDS, load->body);
	return request;
}

static void send_request(struct load *load, uint64_t due_ns)
{
	CURL *request = load->spare.count ? load->spare.items[--load->spare.count]
					  : *vec_push(&load->made, make_request(load));

	curl_easy_setopt(request, CURLOPT_PRIVATE, (void *)due_ns);
	curl_multi_add_handle(load->multi, request);
}

static void note_generation(struct generation *generation, CURL *request, double latency_ms)
{
	static const char duration[] = "decode;dur=", tokens[] = ";desc=";
	struct curl_header *header;
	double later_ms;
	char *rest;

	if (curl_easy_header(request, "Server-Timing", 0, CURLH_HEADER, -1, &header) != CURLHE_OK ||
	    !starts_with(header->value, duration))
		return;
	later_ms = strtod(header->value + strlen(duration), &rest);
	if (!starts_with(rest, tokens))
		return;
	vec_push(&generation->first_token_ms, latency_ms - later_ms);
	generation->later_tokens += strtod(rest + strlen(tokens), NULL);
	generation->later_ms += later_ms;
}

static void take_answer(struct load *load, struct batch *batch, CURL *request, CURLcode code)
{
	long status = 0;
	void *due_ns;

	curl_easy_getinfo(request, CURLINFO_RESPONSE_CODE, &status);
	curl_easy_getinfo(request, CURLINFO_PRIVATE, &due_ns);
	batch->is_answered |= code == CURLE_OK;
	batch->has_timed_out |= code == CURLE_OPERATION_TIMEDOUT;
	if (code == CURLE_OK && status < FIRST_BAD_STATUS) {
		double latency_ms = (double)(now_ns() - (uint64_t)due_ns) / NS_PER_MS;

		batch->successes++;
		if (batch->latencies_ms)
			vec_push(batch->latencies_ms, latency_ms);
		if (batch->generation)
			note_generation(batch->generation, request, latency_ms);
	} else if (batch->errors++ == 0) {
		if (code)
			snprintf(batch->failure, sizeof(batch->failure), "%s",
				 curl_easy_strerror(code));
		else
			snprintf(batch->failure, sizeof(batch->failure), "HTTP status %ld", status);
	}
	curl_multi_remove_handle(load->multi, request);
	vec_push(&load->spare, request);
}

static void wait_until(struct load *load, uint64_t due_ns)
{
	struct itimerspec alarm = { .it_value = { (time_t)(due_ns / NS_PER_S),
						  (long)(due_ns % NS_PER_S) } };

	timerfd_settime(load->timer, TFD_TIMER_ABSTIME, &alarm, NULL);
	curl_multi_poll(load->multi, &(struct curl_waitfd){ load->timer, CURL_WAIT_POLLIN }, 1,
			POLL_MS, NULL);
}

/* At a fixed rate, latency counts from when a request was due, to avoid coordinated omission. */
void load_send(struct load *load, struct batch *batch)
{
	double gap_ns = batch->is_timed && load->plan->rate ? NS_PER_S / load->plan->rate : 0;
	size_t most = gap_ns		? MAX_IN_FLIGHT
		      : batch->is_timed ? load->plan->concurrency
					: 1,
	       sent = 0, ended = 0;
	uint64_t start_ns = now_ns();

	while (ended < batch->count && !batch->has_timed_out && batch->goes_on(batch->context)) {
		uint64_t due_ns = gap_ns ? start_ns + (uint64_t)(gap_ns * (double)sent) : now_ns();
		bool has_room = sent < batch->count && sent - ended < most;
		int count;

		if (has_room && due_ns <= now_ns()) {
			send_request(load, due_ns);
			sent++;
		} else {
			wait_until(load, has_room ? due_ns : 0);
		}
		curl_multi_perform(load->multi, &count);
		for (const CURLMsg *message; (message = curl_multi_info_read(load->multi, &count));
		     ended++)
			take_answer(load, batch, message->easy_handle, message->data.result);
	}
	batch->duration_ns = now_ns() - start_ns;
}

void load_cleanup(struct load *load)
{
	if (!load->multi)
		return;
	vec_for_each(request, &load->made) {
		curl_multi_remove_handle(load->multi, *request);
		curl_easy_cleanup(*request);
	}
	curl_multi_cleanup(load->multi);
	curl_slist_free_all(load->headers);
	close(load->timer);
	vec_free(&load->made);
	vec_free(&load->spare);
	free(load->url);
	free(load->body);
}
