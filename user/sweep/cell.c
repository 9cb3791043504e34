#include "sweep/cell.h"

#include <arpa/inet.h>
#include <fcntl.h>

#include "base/place.h"
#include "sweep/cell_run.h"
#include "sweep/log.h"
#include "sweep/profiler.h"
#include "sweep/runner.h"

/* Returns whether it ended by itself. */
static bool run_to_end(struct cell_run *run)
{
	uint64_t deadline_ns = now_ns() + run->plan->timeout_ns;

	sandbox_release(&run->sandbox);
	while (!sandbox_wait(&run->sandbox, MIN(now_ns() + METERS_POLL_NS, deadline_ns)) &&
	       now_ns() < deadline_ns && !run->host->stop_signal)
		cell_poll(run);
	return run->sandbox.end_ns;
}

static void run_command(struct cell_run *run)
{
	if (!run_to_end(run))
		cell_fail(run, "timeout", "it ran past --timeout");
	else if (run->sandbox.status ||
		 sweep_host_figure(run->host, "memory.events", "oom_kill ") > 0)
		cell_fail_by_exit(run);
}

static int time_command(struct cell_run *run, struct error *err)
{
	for (uint32_t turn = 0; turn < run->plan->warmup + run->plan->repeat && cell_is_ok(run);
	     turn++) {
		int result =
			ftruncate(run->log, 0) ?: cell_open_sandbox(run, run->command.items, err);
		double latency_ms;

		if (result)
			return result;
		if (turn == run->plan->warmup)
			meters_reset(run->meters);
		meters_attach(run->meters, &run->sandbox);
		meters_start(run->meters, &run->sandbox);
		run_command(run);
		meters_stop(run->meters, &run->sandbox);
		latency_ms =
			(double)(run->sandbox.end_ns - run->sandbox.start->time_ns) / NS_PER_MS;
		sandbox_stop(&run->sandbox);
		cell_note_peak(run);
		if (cell_is_ok(run) && !turn)
			result_set(run->result, "cold_start_ms", latency_ms);
		if (cell_is_ok(run) && turn >= run->plan->warmup)
			run->duration_ns += *vec_push(&run->latencies_ms, latency_ms) * NS_PER_MS;
	}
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

static int run_under(struct cell_run *run, struct error *err)
{
	scoped(words) word_vec command = command_under(run);
	int result = cell_open_sandbox(run, command.items, err);
	cJSON *timed;

	if (result)
		return result;
	timed = cell_begin_untimed(run);
	if (run->plan->url)
		cell_exercise_server(run);
	else
		run_command(run);
	cell_end_untimed(run, timed, "under the other profiler: ");
	return 0;
}

static int profile_command(struct cell_run *run, const char *capture, struct error *err)
{
	int result = cell_open_sandbox(run, run->command.items, err);
	pid_t profiler = result ? 0 : profiler_start(&run->sandbox, capture, run->log);
	cJSON *timed;

	if (result)
		return result;
	timed = cell_begin_untimed(run);
	run_command(run);
	cell_end_untimed(run, timed, PROFILED_RUN);
	profiler_finish(run->host, profiler, capture, run->result);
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

static void summarise_generation(struct generation *generation, cJSON *result)
{
	sample_vec *sample = &generation->first_token_ms;

	sample_sort(sample);
	result_set(result, "first_token_p50_ms", sample_percentile(sample, 50).value);
	result_set(result, "first_token_p95_ms", sample_percentile(sample, 95).value);
	result_set(result, "tokens_per_s",
		   generation->later_tokens ? generation->later_tokens / generation->later_ms * 1000
					    : NAN);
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
	summarise_generation(&run->generation, run->result);
	meters_report(run->meters, (double)sample->count, run->result);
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

	place_remove(capture, 0);
	result = (run->plan->url ? cell_time_server(run, capture, err) : time_command(run, err))
			 ?: save_latencies(run, latencies, err);
	result_set(run->result, "requests", (double)run->latencies_ms.count);
	if (result || !cell_is_ok(run))
		return result;
	summarise(run);
	if (run->plan->under)
		return run_under(run, err);
	return run->plan->profiles && !run->plan->url ? profile_command(run, capture, err) : 0;
}

int cell_measure(struct meters *meters, struct setting setting, const char *directory,
		 cJSON **result, struct error *err)
{
	scoped(memory) char *stem = string_printf("%s/%u", directory, setting.number);
	scoped(memory) char *log_path = concat(stem, ".log", NULL);
	struct cell_run run = { meters, meters->host, meters->host->plan, setting,
				.result = begin_result(&setting) };
	scoped(output) struct output log = {};
	int failure = output_create(&log, log_path, 0666, err) ?: output_commit(&log, false, err);

	run.log = log.fd;
	run.setting.port = free_port();
	run.command = runner_command(run.plan, &run.setting);
	if (!failure)
		failure = fcntl(log.fd, F_SETFL, O_APPEND) ?: measure(&run, stem, err);
	sandbox_cleanup(&run.sandbox);
	log_finish(run.log);
	words_cleanup(&run.command);
	vec_free(&run.generation.first_token_ms);
	vec_free(&run.latencies_ms);
	*result = failure || run.host->stop_signal ? NULL : run.result;
	if (!*result)
		cJSON_Delete(run.result);
	return failure;
}
