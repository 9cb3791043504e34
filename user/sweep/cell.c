#include "sweep/cell.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "sweep/load.h"
#include "sweep/profiler.h"
#include "sweep/wire.h"

#define LOOK_NS (100 * NS_PER_MS)
#define READY_POLL_NS (5 * NS_PER_MS)
#define DETAIL_BYTES 300
#define EXEC_KIB 1024 /* that the child may touch after it has noted its peak */

struct cell_run {
	struct dials *dials;
	struct site *site;
	const struct plan *plan;
	struct setting setting;
	word_vec command;
	struct box box;
	struct wire wire;
	int log;
	cJSON *result;
	sample_vec latencies_ms;
	double duration_ns;   /* that those took together */
	uint64_t deadline_ns; /* or 0 */
};

static bool is_fine(const struct cell_run *run)
{
	return strcmp(result_text(run->result, "status"), "ok") == 0 && !run->site->stop_signal;
}

/* The workload's last words often say why. */
static void fail(struct cell_run *run, const char *status, const char *why)
{
	off_t size_bytes = lseek(run->log, 0, SEEK_END);
	char tail[DETAIL_BYTES + 1] = "";
	ssize_t length = pread(run->log, tail, DETAIL_BYTES, MAX(size_bytes - DETAIL_BYTES, 0));
	scoped(memory) char *detail = NULL;

	while (length > 0 && strchr("\r\n", tail[length - 1]))
		tail[--length] = '\0';
	detail = concat(why, *tail ? ": " : "",
			strrchr(tail, '\n') ? strrchr(tail, '\n') + 1 : tail, NULL);
	if (site_figure(run->site, "memory.events", "oom_kill ") > 0)
		status = "oom";
	result_set_text(run->result, "status", status);
	result_set_text(run->result, "detail", detail);
}

/* An engine passes a signal on as a shell does. */
static void fail_by_ending(struct cell_run *run)
{
	int status = run->box.status, code = WEXITSTATUS(status);
	int signal = WIFSIGNALED(status)				    ? WTERMSIG(status)
		     : run->plan->engine && code > 128 && code < 128 + NSIG ? code - 128
									    : 0;
	scoped(memory) char *why =
		signal ? string_printf("signal %d (%s)", signal, strsignal(signal))
		       : string_printf("exit status %d", code);

	fail(run, signal ? "crashed" : "failed", why);
}

static void note_peak(struct cell_run *run)
{
	double of_cgroup = site_figure(run->site, "memory.peak", "");
	long peak_kib = run->box.usage.ru_maxrss;
	double peak_bytes = isfinite(of_cgroup) || peak_kib <= run->box.start->peak_kib + EXEC_KIB
				    ? of_cgroup
				    : (double)peak_kib * 1024;

	result_set(run->result, "peak_memory_bytes",
		   fmax(peak_bytes, result_number(run->result, "peak_memory_bytes")));
	result_set_text(run->result, "peak_memory_of",
			isfinite(of_cgroup)    ? "cgroup"
			: isfinite(peak_bytes) ? "largest process"
					       : "");
}

static int open_box(struct cell_run *run, char *const *command, struct error *err)
{
	box_cleanup(&run->box);
	return box_open(&run->box, run->site, &run->setting, command, run->log, err);
}

/* Returns whether it ended by itself. */
static bool run_to_end(struct cell_run *run)
{
	uint64_t deadline_ns = now_ns() + run->plan->timeout_ns;

	box_release(&run->box);
	while (!box_wait(&run->box, MIN(now_ns() + LOOK_NS, deadline_ns)) &&
	       now_ns() < deadline_ns && !run->site->stop_signal)
		dials_look(run->dials);
	return run->box.end_ns;
}

static int time_command(struct cell_run *run, struct error *err)
{
	for (uint32_t turn = 0; turn < run->plan->warmup + run->plan->repeat && is_fine(run);
	     turn++) {
		int result = ftruncate(run->log, 0) ?: open_box(run, run->command.items, err);
		double latency_ms;

		if (result)
			return result;
		if (turn == run->plan->warmup)
			dials_reset(run->dials);
		dials_attach(run->dials, &run->box);
		dials_start(run->dials, &run->box);
		if (!run_to_end(run))
			fail(run, "timeout", "it ran past --timeout");
		else if (run->box.status ||
			 site_figure(run->site, "memory.events", "oom_kill ") > 0)
			fail_by_ending(run);
		dials_stop(run->dials, &run->box);
		latency_ms = (double)(run->box.end_ns - run->box.start->time_ns) / NS_PER_MS;
		box_stop(&run->box);
		note_peak(run);
		if (is_fine(run) && !turn)
			result_set(run->result, "cold_start_ms", latency_ms);
		if (is_fine(run) && turn >= run->plan->warmup)
			run->duration_ns += *vec_push(&run->latencies_ms, latency_ms) * NS_PER_MS;
	}
	return 0;
}

static bool server_goes_on(void *context)
{
	struct cell_run *run = context;

	dials_look(run->dials);
	wire_drain(&run->wire);
	return !box_wait(&run->box, 0) && !run->site->stop_signal &&
	       (!run->deadline_ns || now_ns() < run->deadline_ns);
}

static struct volley volley_of(struct cell_run *run, size_t count, bool is_timed)
{
	return (struct volley){ count, is_timed, server_goes_on, run };
}

/* Returns whether every request succeeded. A server that is dying fails requests first. */
static bool fire(struct cell_run *run, struct load *load, struct volley *volley)
{
	load_fire(load, volley);
	if (volley->latencies_ms.count == volley->count)
		return true;
	if (box_wait(&run->box, now_ns() + LOOK_NS))
		fail_by_ending(run);
	else
		fail(run, volley->has_timed_out ? "timeout" : "failed", volley->failure);
	return false;
}

/* With --ready, until that succeeds. Else until a GET of the URL has any answer. */
static bool await_server(struct cell_run *run)
{
	scoped(load) struct load probe = {};
	bool is_ready = false;

	load_open(&probe, run->plan, &run->setting, run->plan->ready_url ?: run->plan->url, NULL);
	run->deadline_ns = now_ns() + run->plan->timeout_ns;
	box_release(&run->box);
	while (!is_ready && server_goes_on(run)) {
		struct volley volley = volley_of(run, 1, false);

		load_fire(&probe, &volley);
		is_ready = run->plan->ready_url ? volley.latencies_ms.count : volley.is_answered;
		vec_free(&volley.latencies_ms);
		if (!is_ready)
			box_wait(&run->box, now_ns() + READY_POLL_NS);
	}
	run->deadline_ns = 0;
	if (!is_ready && run->box.end_ns)
		fail_by_ending(run);
	else if (!is_ready)
		fail(run, "timeout", "it was not ready within --timeout");
	return is_ready;
}

static double ms_since_start(const struct cell_run *run)
{
	return (double)(now_ns() - run->box.start->time_ns) / NS_PER_MS;
}

static void time_requests(struct cell_run *run, struct load *load)
{
	struct volley timed = volley_of(run, run->plan->repeat, true);

	wire_open(&run->wire, load_port_of(load->url));
	dials_reset(run->dials);
	dials_start(run->dials, &run->box);
	fire(run, load, &timed);
	dials_stop(run->dials, &run->box);
	wire_report(&run->wire, timed.count, run->result);
	wire_cleanup(&run->wire);
	run->wire = (struct wire){};
	result_set(run->result, "errors", (double)timed.errors);
	run->latencies_ms = timed.latencies_ms;
	run->duration_ns = (double)timed.duration_ns;
}

/* The first request is the cold start's, and the warm-up's come after it. */
static bool warm_server(struct cell_run *run, struct load *load, bool is_timed)
{
	struct volley first = volley_of(run, 1, false),
		      rest = volley_of(run, run->plan->warmup, false);
	bool is_warm = await_server(run);

	if (is_warm && is_timed)
		result_set(run->result, "ready_ms", ms_since_start(run));
	is_warm = is_warm && fire(run, load, &first);
	if (is_warm && is_timed)
		result_set(run->result, "cold_start_ms", ms_since_start(run));
	is_warm = is_warm && fire(run, load, &rest);
	vec_free(&first.latencies_ms);
	vec_free(&rest.latencies_ms);
	return is_warm;
}

static void fire_untimed(struct cell_run *run, struct load *load)
{
	struct volley volley = volley_of(run, run->plan->repeat, true);

	load_fire(load, &volley);
	vec_free(&volley.latencies_ms);
}

/* Another server on its port would be measured in its place. */
static int check_port_is_free(struct cell_run *run, struct error *err)
{
	struct volley volley = { 1, false, server_goes_on, run };
	scoped(load) struct load probe = {};

	load_open(&probe, run->plan, &run->setting, run->plan->ready_url ?: run->plan->url, NULL);
	run->deadline_ns = now_ns() + NS_PER_S;
	load_fire(&probe, &volley);
	vec_free(&volley.latencies_ms);
	run->deadline_ns = 0;
	return volley.is_answered ? error_set(err, -EADDRINUSE,
					      "%s answers before the server is started; stop what "
					      "listens there, or use {port}",
					      probe.url)
				  : 0;
}

/* The timed part is over, so the same server can be profiled. */
static int time_server(struct cell_run *run, const char *capture, struct error *err)
{
	scoped(load) struct load load = {};
	int result = open_box(run, run->command.items, err) ?: check_port_is_free(run, err);
	double peak_bytes;

	if (result)
		return result;
	load_open(&load, run->plan, &run->setting, run->plan->url, run->plan->body);
	dials_attach(run->dials, &run->box);
	if (warm_server(run, &load, true))
		time_requests(run, &load);
	peak_bytes = site_figure(run->site, "memory.peak", "");
	if (is_fine(run) && run->plan->profiles) {
		pid_t profiler = profiler_start(&run->box, capture, run->log);

		fire_untimed(run, &load);
		profiler_finish(profiler, capture, run->result);
	}
	box_stop(&run->box);
	note_peak(run);
	if (isfinite(peak_bytes))
		result_set(run->result, "peak_memory_bytes", peak_bytes);
	return 0;
}

static word_vec command_under(const struct cell_run *run)
{
	char **profiler = buildargv(run->plan->under);
	word_vec words = {};

	for (char **word = profiler; *word; word++)
		words_add(&words, setting_fill(&run->setting, run->plan, *word));
	vec_for_each(word, &run->command)
		words_add_copies(&words, *word);
	freeargv(profiler);
	return words;
}

/* What happens in it changes no status. */
static int run_under(struct cell_run *run, struct error *err)
{
	scoped(words) word_vec command = command_under(run);
	scoped(load) struct load load = {};
	cJSON *timed = run->result;
	int result = open_box(run, command.items, err);

	if (result)
		return result;
	run->result = cJSON_CreateObject();
	if (run->plan->url) {
		load_open(&load, run->plan, &run->setting, run->plan->url, run->plan->body);
		if (warm_server(run, &load, false))
			fire_untimed(run, &load);
	} else if (!run_to_end(run) || run->box.status) {
		fail_by_ending(run);
	}
	if (*result_text(run->result, "detail")) {
		scoped(memory) char *detail = concat(
			"under the other profiler: ", result_text(run->result, "detail"), NULL);

		result_set_text(timed, "detail", detail);
	}
	cJSON_Delete(run->result);
	run->result = timed;
	return 0;
}

static int profile_command(struct cell_run *run, const char *capture, struct error *err)
{
	int result = open_box(run, run->command.items, err);
	pid_t profiler = result ? 0 : profiler_start(&run->box, capture, run->log);

	if (result)
		return result;
	run_to_end(run);
	profiler_finish(profiler, capture, run->result);
	return 0;
}

static int save_latencies(const struct cell_run *run, const char *path, struct error *err)
{
	scoped(output) struct output output = {};
	int result = output_create(&output, path, 0666, err);
	FILE *out = result ? NULL : report_open(&output);

	if (out)
		fputs("latency_ms\n", out);
	for (size_t i = 0; out && i < run->latencies_ms.count; i++)
		fprintf(out, "%.6f\n", run->latencies_ms.items[i]);
	return result ?: report_close(out, &output, 0, err);
}

static void summarise(struct cell_run *run)
{
	static const unsigned int percents[] = { 50, 90, 95, 99 };
	sample_vec *sample = &run->latencies_ms;

	sample_sort(sample);
	for (size_t i = 0; i < ARRAY_SIZE(percents); i++) {
		struct estimate estimate = sample_percentile(sample, percents[i]);
		const double values[] = { estimate.value, estimate.low, estimate.high };

		for (int part = 0; part < 3; part++) {
			scoped(memory) char *key =
				string_printf("latency_p%u%s_ms", percents[i],
					      (const char *[]){ "", "_low", "_high" }[part]);

			result_set(run->result, key, values[part]);
		}
	}
	result_set(run->result, "latency_mean_ms", sample_mean(sample));
	result_set(run->result, "latency_min_ms", sample_percentile(sample, 0).value);
	result_set(run->result, "latency_max_ms", sample_percentile(sample, 100).value);
	result_set(run->result, "throughput_per_s",
		   (double)sample->count / run->duration_ns * NS_PER_S);
	dials_report(run->dials, (double)sample->count, run->result);
}

static uint16_t free_port(void)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	scoped(fd) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (bind(fd, (void *)&address, sizeof(address)) == 0)
		getsockname(fd, (void *)&address, &(socklen_t){ sizeof(address) });
	return ntohs(address.sin_port);
}

static cJSON *begin_result(const struct setting *setting)
{
	scoped(memory) char *name = setting_name(setting);
	cJSON *result = cJSON_CreateObject();

	result_set(result, "number", setting->number);
	result_set_text(result, "name", name);
	result_set(result, "cpus", setting->cpus);
	result_set_text(result, "memory", setting_memory(setting).text);
	result_set(result, "memory_limit_bytes", (double)setting->memory_bytes ?: NAN);
	result_set_text(result, "gpu", setting_gpu(setting));
	result_set_text(result, "size", setting->size);
	result_set_text(result, "status", "ok");
	return result;
}

static int measure(struct cell_run *run, const char *stem, struct error *err)
{
	scoped(memory) char *capture = concat(stem, ".ops", NULL);
	scoped(memory) char *latencies = concat(stem, ".csv", NULL);
	int result;

	unlink(capture);
	result = (run->plan->url ? time_server(run, capture, err) : time_command(run, err))
			 ?: save_latencies(run, latencies, err);
	result_set(run->result, "requests", (double)run->latencies_ms.count);
	if (result || !is_fine(run))
		return result;
	summarise(run);
	if (run->plan->under)
		return run_under(run, err);
	return run->plan->profiles && !run->plan->url ? profile_command(run, capture, err) : 0;
}

int cell_measure(struct dials *dials, struct setting setting, const char *directory, cJSON **result,
		 struct error *err)
{
	scoped(memory) char *stem = string_printf("%s/%u", directory, setting.number);
	scoped(memory) char *log_path = concat(stem, ".log", NULL);
	struct cell_run run = { dials, dials->site, dials->site->plan, setting,
				.result = begin_result(&setting) };
	scoped(output) struct output log = {};
	int failure = output_create(&log, log_path, 0666, err) ?: output_commit(&log, false, err);

	run.log = log.fd;
	run.setting.port = free_port();
	/* The runner's own script has braces of its own. */
	vec_for_each(word, &run.plan->command)
		words_add(&run.command, run.plan->model && strchr(*word, '\n')
						? xstrdup(*word)
						: setting_fill(&run.setting, run.plan, *word));
	if (!failure)
		failure = fcntl(log.fd, F_SETFL, O_APPEND) ?: measure(&run, stem, err);
	box_cleanup(&run.box);
	words_cleanup(&run.command);
	vec_free(&run.latencies_ms);
	*result = failure || run.site->stop_signal ? NULL : run.result;
	if (!*result)
		cJSON_Delete(run.result);
	return failure;
}
