/* A cell whose workload is a server: its start, its warm-up, and its timed requests. */
#include "sweep/cell_run.h"
#include "sweep/profiler.h"

#define READY_POLL_NS (5 * NS_PER_MS)

static bool server_goes_on(void *context)
{
	struct cell_run *run = context;

	cell_poll(run);
	packet_timing_drain(&run->timing);
	return !sandbox_wait(&run->sandbox, 0) && !run->host->stop_signal &&
	       (!run->deadline_ns || now_ns() < run->deadline_ns);
}

static struct batch batch_of(struct cell_run *run, size_t count, bool is_timed)
{
	return (struct batch){ count, is_timed, server_goes_on, run };
}

/* Returns whether every request succeeded. A server that is dying fails requests first. */
static bool send_batch(struct cell_run *run, struct load *load, struct batch *batch)
{
	load_send(load, batch);
	if (batch->successes == batch->count)
		return true;
	if (sandbox_wait(&run->sandbox, now_ns() + METERS_POLL_NS))
		cell_fail_by_exit(run);
	else
		cell_fail(run, batch->has_timed_out ? "timeout" : "failed", batch->failure);
	return false;
}

/* With --ready, until that succeeds. Else until a GET of the URL has any answer. */
static bool await_server(struct cell_run *run)
{
	scoped(load) struct load probe = {};
	bool is_ready = false;

	load_open(&probe, run->plan, &run->setting, run->plan->ready_url ?: run->plan->url, NULL);
	run->deadline_ns = now_ns() + run->plan->timeout_ns;
	sandbox_release(&run->sandbox);
	while (!is_ready && server_goes_on(run)) {
		struct batch batch = batch_of(run, 1, false);

		load_send(&probe, &batch);
		is_ready = run->plan->ready_url ? batch.successes : batch.is_answered;
		if (!is_ready)
			sandbox_wait(&run->sandbox, now_ns() + READY_POLL_NS);
	}
	run->deadline_ns = 0;
	if (!is_ready && run->sandbox.end_ns)
		cell_fail_by_exit(run);
	else if (!is_ready)
		cell_fail(run, "timeout", "it was not ready within --timeout");
	return is_ready;
}

static double ms_since_start(const struct cell_run *run)
{
	return (double)(now_ns() - run->sandbox.start->time_ns) / NS_PER_MS;
}

static void time_requests(struct cell_run *run, struct load *load)
{
	struct batch timed = batch_of(run, run->plan->repeat, true);

	timed.latencies_ms = &run->latencies_ms;
	timed.generation = run->plan->model ? &run->generation : NULL;
	packet_timing_open(&run->timing, load_port_of(load->url));
	meters_reset(run->meters);
	meters_start(run->meters, &run->sandbox);
	send_batch(run, load, &timed);
	meters_stop(run->meters, &run->sandbox);
	packet_timing_report(&run->timing, timed.count, run->result);
	packet_timing_cleanup(&run->timing);
	run->timing = (struct packet_timing){};
	result_set(run->result, "errors", (double)timed.errors);
	run->duration_ns = (double)timed.duration_ns;
}

/* The first request is the cold start's, and the warm-up's come after it. */
static bool warm_server(struct cell_run *run, struct load *load, bool is_timed)
{
	struct batch first = batch_of(run, 1, false),
		     rest = batch_of(run, run->plan->warmup, false);

	if (!await_server(run))
		return false;
	if (is_timed)
		result_set(run->result, "ready_ms", ms_since_start(run));
	if (!send_batch(run, load, &first))
		return false;
	if (is_timed)
		result_set(run->result, "cold_start_ms", ms_since_start(run));
	return send_batch(run, load, &rest);
}

static void send_untimed(struct cell_run *run, struct load *load)
{
	struct batch batch = batch_of(run, run->plan->repeat, true);

	send_batch(run, load, &batch);
}

/* Another server on its port would be measured in its place. */
static int check_port_is_free(struct cell_run *run, struct error *err)
{
	struct batch batch = { 1, false, server_goes_on, run };
	scoped(load) struct load probe = {};

	load_open(&probe, run->plan, &run->setting, run->plan->ready_url ?: run->plan->url, NULL);
	run->deadline_ns = now_ns() + NS_PER_S;
	load_send(&probe, &batch);
	run->deadline_ns = 0;
	if (batch.is_answered)
		return error_set(
			err, -EADDRINUSE,
			"%s answers before the server is started; stop what listens there, "
			"or use {port}",
			probe.url);
	return 0;
}

/* The server that was timed is then profiled, while it gets the same requests again. */
int cell_time_server(struct cell_run *run, const char *capture, struct error *err)
{
	scoped(load) struct load load = {};
	int result =
		cell_open_sandbox(run, run->command.items, err) ?: check_port_is_free(run, err);
	double peak_bytes;

	if (result)
		return result;
	load_open(&load, run->plan, &run->setting, run->plan->url, run->plan->body);
	meters_attach(run->meters, &run->sandbox);
	if (warm_server(run, &load, true))
		time_requests(run, &load);
	peak_bytes = sweep_host_figure(run->host, "memory.peak", "");
	if (cell_is_ok(run) && run->plan->profiles) {
		pid_t profiler = profiler_start(&run->sandbox, capture, run->log);
		cJSON *timed = cell_begin_untimed(run);

		send_untimed(run, &load);
		cell_end_untimed(run, timed, PROFILED_RUN);
		profiler_finish(run->host, profiler, capture, run->result);
	}
	sandbox_stop(&run->sandbox);
	cell_note_peak(run);
	if (peak_bytes > 0)
		result_set(run->result, "peak_memory_bytes", peak_bytes);
	return 0;
}

void cell_exercise_server(struct cell_run *run)
{
	scoped(load) struct load load = {};

	load_open(&load, run->plan, &run->setting, run->plan->url, run->plan->body);
	if (warm_server(run, &load, false))
		send_untimed(run, &load);
}
