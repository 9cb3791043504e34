#include "agent/pusher.h"

#include <arpa/inet.h>

#include "agent/pyroscope.h"
#include "base/http.h"
#include "base/place.h"

#define MAX_QUEUED_BYTES (16 << 20)
#define MAX_RETRIES 5 /* after 1 s, and then twice as long each time */
#define TIMEOUT_S 15L
#define MAX_TOKEN_BYTES 8192
#define TOO_MANY_REQUESTS 429

static size_t keep_answer(const char *bytes, size_t size, size_t count, void *context)
{
	struct pusher *pusher = context;
	size_t used = strlen(pusher->answer);

	snprintf(pusher->answer + used, sizeof(pusher->answer) - used, "%.*s", (int)count, bytes);
	return count;
}

/* The file is read for each push, so that the token can be replaced while the agent runs. */
static int take_token(struct pusher *pusher, struct error *err)
{
	const struct push_settings *settings = pusher->settings;
	scoped(fd) int fd = settings->token_path ? place_open_input(settings->token_path, 0) : -1;
	char text[MAX_TOKEN_BYTES] = "", *token, *rest;

	if (!settings->token_path)
		return 0;
	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		return error_set(err, -ENOENT, "cannot read the token in %s: %m; check its path",
				 settings->token_path);
	token = strtok_r(text + (starts_with(text, "\uFEFF") ? strlen("\uFEFF") : 0), " \t\r\n",
			 &rest);
	if (!token || strtok_r(NULL, " \t\r\n", &rest))
		return error_set(err, -EINVAL, "%s holds %s; put the token alone in it",
				 settings->token_path, token ? "several words" : "nothing");
	curl_easy_setopt(pusher->request, CURLOPT_HTTPAUTH,
			 settings->user ? CURLAUTH_BASIC : CURLAUTH_BEARER);
	curl_easy_setopt(pusher->request, CURLOPT_USERNAME, settings->user);
	curl_easy_setopt(pusher->request,
			 settings->user ? CURLOPT_PASSWORD : CURLOPT_XOAUTH2_BEARER, token);
	return 0;
}

static bool is_loopback(const char *host)
{
	struct in_addr address;

	return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
	       (inet_pton(AF_INET, host, &address) == 1 &&
		ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

static int set_url(struct pusher *pusher, struct error *err)
{
	const char *given = pusher->settings->url;
	bool is_plain = strncasecmp(given, "http://", strlen("http://")) == 0;
	scoped(memory) char *base = xstrdup(given);
	scoped(memory) char *host = NULL;
	scoped(memory) char *user = NULL;
	scoped(memory) char *url = NULL;
	CURLU *parsed = curl_url();

	while (*base && base[strlen(base) - 1] == '/')
		base[strlen(base) - 1] = '\0';
	url = concat(base, strstr(base, PYROSCOPE_PATH) ? "" : PYROSCOPE_PATH, NULL);
	curl_url_set(parsed, CURLUPART_URL, url, 0);
	curl_url_get(parsed, CURLUPART_HOST, &host, 0);
	curl_url_get(parsed, CURLUPART_USER, &user, 0);
	curl_url_cleanup(parsed);
	if (user)
		return error_set(err, -EINVAL,
				 "--push has a user in it, which every process can read; use "
				 "--user and --token-file");
	if (!host || (!is_plain && strncasecmp(given, "https://", strlen("https://")) != 0))
		return error_set(err, -EINVAL,
				 "--push takes a URL such as http://127.0.0.1:4040, not '%s'",
				 given);
	if (is_plain && pusher->settings->token_path && !is_loopback(host))
		return error_set(
			err, -EINVAL,
			"the token would cross the network in the clear; give --push an https URL");
	curl_easy_setopt(pusher->request, CURLOPT_URL, url);
	if (is_loopback(host))
		curl_easy_setopt(pusher->request, CURLOPT_PROXY, "");
	return 0;
}

int pusher_open(struct pusher *pusher, const struct push_settings *settings,
		struct metrics *metrics, struct error *err)
{
	scoped(memory) char *tenant = concat("X-Scope-OrgID: ", settings->tenant, NULL);

	*pusher = (struct pusher){ settings, metrics, curl_multi_init(), http_new_request() };
	if (!settings->url)
		return 0;
	if (settings->ca_path && access(settings->ca_path, R_OK) != 0)
		return error_set(err, -errno,
				 "cannot read the certificates in %s: %m; check its path",
				 settings->ca_path);
	for (enum family family = FAMILY_PUSHES; family <= FAMILY_PUSH_DROPS; family++)
		metrics_note(metrics, family, 0);
	pusher->headers = curl_slist_append(
		curl_slist_append(NULL, "Content-Type: application/json"), "Expect:");
	if (settings->tenant)
		curl_slist_append(pusher->headers, tenant);
	if (settings->ca_path)
		curl_easy_setopt(pusher->request, CURLOPT_CAINFO, settings->ca_path);
	curl_easy_setopt(pusher->request, CURLOPT_HTTPHEADER, pusher->headers);
	curl_easy_setopt(pusher->request, CURLOPT_TIMEOUT, TIMEOUT_S);
	curl_easy_setopt(pusher->request, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(pusher->request, CURLOPT_ERRORBUFFER, pusher->why);
	curl_easy_setopt(pusher->request, CURLOPT_WRITEFUNCTION, keep_answer);
	curl_easy_setopt(pusher->request, CURLOPT_WRITEDATA, pusher);
	return set_url(pusher, err) ?: take_token(pusher, err);
}

static void remove_body(struct pusher *pusher, size_t index, enum family outcome)
{
	metrics_note(pusher->metrics, outcome, 1);
	if (outcome == FAMILY_PUSH_DROPS)
		pusher->drops++;
	pusher->queued_bytes -= strlen(pusher->bodies.items[index]);
	free(pusher->bodies.items[index]);
	vec_remove(&pusher->bodies, index, 1);
	if (index == 0)
		pusher->failures = 0;
}

void pusher_add(struct pusher *pusher, char *body)
{
	size_t oldest_waiting = pusher->is_sending ? 1 : 0;

	pusher->queued_bytes += strlen(body);
	vec_push(&pusher->bodies, body);
	while (pusher->queued_bytes > MAX_QUEUED_BYTES && pusher->bodies.count > oldest_waiting)
		remove_body(pusher, oldest_waiting, FAMILY_PUSH_DROPS);
}

static bool take_outcome(struct pusher *pusher, CURLcode code, struct error *news)
{
	bool was_failing = pusher->is_failing;
	long status = 0;

	curl_easy_getinfo(pusher->request, CURLINFO_RESPONSE_CODE, &status);
	curl_multi_remove_handle(pusher->multi, pusher->request);
	pusher->is_sending = false;
	pusher->is_failing = code || status / 100 != 2;
	if (!pusher->is_failing) {
		remove_body(pusher, 0, FAMILY_PUSHES);
		error_set(news, 0, "pushes succeed again; %lu have been dropped in all",
			  pusher->drops);
	} else if ((code || status / 100 == 5 || status == TOO_MANY_REQUESTS) &&
		   pusher->failures < MAX_RETRIES) {
		pusher->retry_ns = now_ns() + (NS_PER_S << pusher->failures++);
		metrics_note(pusher->metrics, FAMILY_PUSH_RETRIES, 1);
	} else {
		remove_body(pusher, 0, FAMILY_PUSH_DROPS);
	}
	if (code)
		error_set(news, 0, "cannot push: %s; check --push and --ca-file",
			  *pusher->why ? pusher->why : curl_easy_strerror(code));
	else if (pusher->is_failing)
		error_set(news, 0,
			  "cannot push: the server answered %ld (%s); check it, --token-file and "
			  "--tenant",
			  status, pusher->answer);
	return was_failing != pusher->is_failing;
}

bool pusher_work(struct pusher *pusher, struct error *news)
{
	const CURLMsg *message;
	bool has_news;
	int count;

	curl_multi_perform(pusher->multi, &count);
	message = curl_multi_info_read(pusher->multi, &count);
	has_news = message && take_outcome(pusher, message->data.result, news);
	if (pusher->is_sending || !pusher->bodies.count || now_ns() < pusher->retry_ns)
		return has_news;
	/* If the file cannot be read just now, the last token is used. */
	take_token(pusher, &(struct error){});
	*pusher->answer = '\0';
	curl_easy_setopt(pusher->request, CURLOPT_POSTFIELDS, pusher->bodies.items[0]);
	curl_multi_add_handle(pusher->multi, pusher->request);
	pusher->is_sending = true;
	return has_news;
}

void pusher_cleanup(struct pusher *pusher)
{
	if (!pusher->multi)
		return;
	curl_multi_remove_handle(pusher->multi, pusher->request);
	curl_easy_cleanup(pusher->request);
	curl_multi_cleanup(pusher->multi);
	curl_slist_free_all(pusher->headers);
	vec_for_each(body, &pusher->bodies)
		free(*body);
	vec_free(&pusher->bodies);
}
