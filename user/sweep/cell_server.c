/* A cell whose workload is a server: its start, its warm-up, and its timed requests. */
#include "sweep/cell_run.h"
#include "sweep/load.h"
#include "sweep/profiler.h"

#define READY_POLL_NS (5 * NS_PER_MS)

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
		cell_fail_by_ending(run);
	else
		cell_fail(run, volley->has_timed_out ? "timeout" : "failed", volley->failure);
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
		cell_fail_by_ending(run);
	else if (!is_ready)
		cell_fail(run, "timeout", "it was not ready within --timeout");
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
int cell_time_server(struct cell_run *run, const char *capture, struct error *err)
{
	scoped(load) struct load load = {};
	int result = cell_open_box(run, run->command.items, err) ?: check_port_is_free(run, err);
	double peak_bytes;

	if (result)
		return result;
	load_open(&load, run->plan, &run->setting, run->plan->url, run->plan->body);
	dials_attach(run->dials, &run->box);
	if (warm_server(run, &load, true))
		time_requests(run, &load);
	peak_bytes = site_figure(run->site, "memory.peak", "");
	if (cell_is_fine(run) && run->plan->profiles) {
		pid_t profiler = profiler_start(&run->box, capture, run->log);

		fire_untimed(run, &load);
		profiler_finish(run->site, profiler, capture, run->result);
	}
	box_stop(&run->box);
	cell_note_peak(run);
	if (isfinite(peak_bytes))
		result_set(run->result, "peak_memory_bytes", peak_bytes);
	return 0;
}

void cell_exercise_server(struct cell_run *run)
{
	scoped(load) struct load load = {};

	load_open(&load, run->plan, &run->setting, run->plan->url, run->plan->body);
	if (warm_server(run, &load, false))
		fire_untimed(run, &load);
}
