#include "sources/operators/ops_windows.h"

#include <math.h>

#include "host/perf.h"

/* In the process's own time, without that of probes, or phases of many calls would be cut short. */
#define WINDOW_NS (20 * NS_PER_MS)
/* An aligned window goes on to the end of its step. Steps longer than the wait are not aligned. */
#define ALIGNED_WINDOW_NS (10 * NS_PER_MS)
#define BOUNDARY_WAIT_NS (100 * NS_PER_MS)
#define MAX_MISSED_BOUNDARIES 3
#define MAX_WINDOW_COST_NS (10 * NS_PER_MS)
/* A window that is cut short sees too little of the busiest part of a step, so it may cost more. */
#define MAX_BOUNDARY_COST_NS (40 * NS_PER_MS)
#define POLL_NS (2 * NS_PER_MS)
#define IDLE_POLL_NS (100 * NS_PER_MS)
/* What putting breakpoints in and taking them out costs the process. */
#define CYCLE_COST_NS (600 * NS_PER_US)
#define MIN_SHARE 0.3
#define WINDOWS_PER_SPACING 20
#define MAX_SPACING 4
#define MAX_SOLE_THREAD_CHANGES 2 /* one thread may load a model, and another run it */
#define MIN_REFERENCE_CALLS 30	  /* unless windows are aligned, and so have no rounding */

/* Of all of its threads, and without that of probes. Windows are spaced by this. */
static uint64_t process_work_ns(const struct ops_process *traced)
{
	uint64_t cpu_ns = proc_cpu_ns(traced->process->pid);

	return cpu_ns - MIN(traced->state->cost_ns + traced->state->window_cost_ns, cpu_ns);
}

/*
 * Other threads may spin while a sole caller is delayed, and their time is no progress. Its task
 * clock is exact, where /proc is a scheduler's tick behind, which is much of a window.
 */
static void time_sole_caller(struct ops_process *traced)
{
	struct perf_event_attr task_clock = { .type = PERF_TYPE_SOFTWARE,
					      .config = PERF_COUNT_SW_TASK_CLOCK };
	struct ops_window *window = &traced->window;
	int fd = perf_open(&task_clock, (pid_t)traced->state->last_tid, -1);

	window->callers_clock = MAX(fd, 0);
	window->thread_changes = traced->state->thread_changes;
	window->cost_before_clock_ns = fd > 0 ? traced->state->cost_ns : 0;
}

static uint64_t callers_work_ns(const struct ops_process *traced)
{
	const struct ops_window *window = &traced->window;
	uint64_t cpu_ns, cost_ns;

	if (!window->callers_clock || read(window->callers_clock, &cpu_ns, sizeof(cpu_ns)) < 0)
		return process_work_ns(traced) ?: window->last_work_ns;
	cost_ns = traced->state->cost_ns + traced->state->window_cost_ns -
		  window->cost_before_clock_ns;
	return cpu_ns - MIN(cost_ns, cpu_ns);
}

static void read_caller_times(struct ops_process *traced)
{
	struct proc_schedstat times =
		proc_read_schedstat(traced->process->pid, traced->window.caller);

	if (times.runtime_ns > traced->window.caller_times.runtime_ns)
		traced->window.caller_times = times;
}

static struct progress_marks progress_of(const struct ops_process *traced)
{
	const struct ops_state *state = traced->state;
	struct progress_marks marks = { .always_on_calls = state->always_on_calls,
					.always_on_window_calls = state->always_on_window_calls,
					.boundary_calls = state->boundary_calls,
					.boundary_window_calls = state->boundary_window_calls,
					.work_ns = callers_work_ns(traced),
					.window_work_ns = traced->window.past_work_ns,
					.window_cost_ns = state->window_cost_ns,
					.window_waited_ns = state->window_waited_ns,
					.window_active_ns = state->window_active_ns,
					.caller = traced->window.caller_times };

	if ((traced->window.state == WINDOW_OPEN || traced->window.state == WINDOW_CLOSING) &&
	    marks.work_ns > traced->window.at_opening.work_ns)
		marks.window_work_ns += marks.work_ns - traced->window.at_opening.work_ns;
	return marks;
}

/* Returns what has passed since the last call. */
static struct stretch end_stretch(struct ops_process *traced)
{
	struct stretch_start *start = &traced->window.stretch;
	uint64_t elapsed_ns = take_delta(now_ns(), &start->time_ns);
	uint64_t cpu_ns = take_delta(proc_cpu_ns(traced->process->pid), &start->cpu_ns);

	return (struct stretch){
		(double)MIN(elapsed_ns, cpu_ns),
		(double)take_delta(traced->state->always_on_calls, &start->calls),
		(double)take_delta(traced->state->window_cost_ns + traced->window.attaching_ns,
				   &start->cost_ns),
	};
}

void ops_windows_begin(struct ops_process *traced, uint32_t scale)
{
	struct ops_window *window = &traced->window;

	if (!traced->scales.count && traced->state->thread_changes <= MAX_SOLE_THREAD_CHANGES)
		time_sole_caller(traced);
	window->caller = window->caller ?: (pid_t)traced->state->last_tid;
	read_caller_times(traced);
	traced->state->boundary_key = window->boundary_key;
	vec_push(&traced->scales, { scale, progress_of(traced), window->boundary_key });
	window->state = WINDOW_DUE_LATER;
	window->cycle_cost_ns = traced->state->cost_ns;
	window->cycle_work_ns = process_work_ns(traced);
	window->due_work_ns = window->cycle_work_ns + WINDOW_NS;
	window->next_ns = window->missed_boundaries = 0;
	end_stretch(traced);
}

/*
 * Windows that a windowed operator bounds are scaled by CPU time, so each weighs as much as it is
 * long. One that opened where there were no steps must not be drawn out by waiting for their end.
 */
static bool waits_for_boundary(const struct ops_process *traced, enum ops_mode mode)
{
	bool is_closing = mode == OPS_BETWEEN_WINDOWS;

	return traced->window.missed_boundaries <
	       (is_closing && traced->state->is_boundary_windowed ? 1 : MAX_MISSED_BOUNDARIES);
}

/* Has the kernel change the mode at the next step's boundary, or without one changes it now. */
static void ask_for_mode(struct ops_process *traced, enum ops_mode mode, enum window_state waiting)
{
	struct ops_window *window = &traced->window;

	traced->state->next_mode = mode;
	traced->state->boundary_key = waits_for_boundary(traced, mode) ? window->boundary_key : 0;
	vec_for_each(scale, &traced->scales)
		scale->has_one_boundary &= traced->state->boundary_key != 0;
	if (!traced->state->boundary_key)
		traced->state->mode = mode;
	window->state = waiting;
	window->asked_cost_ns = traced->state->window_cost_ns;
	window->changed_ns = now_ns();
}

/* Nor must one in which the steps have ended. */
static bool has_outlasted_its_steps(const struct ops_process *traced)
{
	const struct ops_window *window = &traced->window;

	return traced->state->is_boundary_windowed && window->aligned_work_ns &&
	       progress_of(traced).window_work_ns >
		       window->past_work_ns + 2 * window->aligned_work_ns;
}

static bool has_changed_mode(struct ops_process *traced)
{
	struct ops_window *window = &traced->window;

	if (traced->state->mode == traced->state->next_mode) {
		if (traced->state->boundary_key)
			window->missed_boundaries = 0;
	} else if (now_ns() - window->changed_ns >= BOUNDARY_WAIT_NS ||
		   has_outlasted_its_steps(traced) ||
		   traced->state->window_cost_ns - window->asked_cost_ns >= MAX_BOUNDARY_COST_NS) {
		if (window->missed_boundaries++ == 0)
			window->cost_at_miss_ns =
				traced->state->cost_ns + traced->state->window_cost_ns;
		traced->state->mode = traced->state->next_mode;
	}
	return traced->state->mode == traced->state->next_mode;
}

static void attach_window(struct ops_prober *prober, struct ops_process *traced)
{
	struct ops_window *window = &traced->window;

	window->gap = end_stretch(traced);
	vec_for_each(link, traced->links) {
		struct link added;

		if (link->is_refused)
			continue;
		added = ops_process_attach(prober, traced, link->image,
					   &ops_planner_find(&prober->planner, link->image)->points,
					   true);
		vec_push(&window->links, added);
		if (!added.id && !added.is_empty) {
			links_detach_all(prober->source, &window->links);
			window->state = WINDOW_NONE;
			return;
		}
	}
	window->attaching_ns += CYCLE_COST_NS;
	ask_for_mode(traced, OPS_IN_WINDOW, WINDOW_OPENING);
}

static void open_window(struct ops_process *traced)
{
	traced->window.at_opening = progress_of(traced);
	traced->window.changed_ns = now_ns();
	traced->window.state = WINDOW_OPEN;
}

/* So that they weigh alike, one that missed a windowed boundary is as long as one that did not. */
static uint64_t least_length_ns(const struct ops_process *traced)
{
	if (traced->state->is_boundary_windowed && traced->window.missed_boundaries)
		return traced->window.aligned_work_ns ?: WINDOW_NS;
	return traced->state->boundary_key ? ALIGNED_WINDOW_NS : WINDOW_NS;
}

static bool is_long_enough(const struct ops_process *traced)
{
	uint64_t cost_ns = traced->state->window_cost_ns - traced->window.at_opening.window_cost_ns;

	return now_ns() - traced->window.changed_ns >= least_length_ns(traced) + cost_ns ||
	       cost_ns >= MAX_WINDOW_COST_NS;
}

static void close_window(struct ops_process *traced)
{
	uint64_t work_ns =
		take_delta(progress_of(traced).window_work_ns, &traced->window.past_work_ns);

	traced->state->next_mode = traced->state->mode = OPS_BETWEEN_WINDOWS;
	if (!traced->window.missed_boundaries)
		traced->window.aligned_work_ns = MIN(work_ns, BOUNDARY_WAIT_NS);
	traced->window.state = WINDOW_CLOSED;
}

/* Each further window adds less to the estimates, so a long run has them further apart. */
static double spacing_after(uint64_t windows)
{
	return MIN(1 + (double)windows / WINDOWS_PER_SPACING, MAX_SPACING);
}

/* The next comes when the process has done enough work to pay for this one, give or take a half. */
static void end_cycle(struct ops_prober *prober, struct ops_process *traced)
{
	struct ops_window *window = &traced->window;
	uint64_t work_ns = process_work_ns(traced);
	double share = traced->process->operators_share / prober->source->cost_ratio;
	double steady_share = (double)take_delta(traced->state->cost_ns, &window->cycle_cost_ns) /
			      (double)MAX(take_delta(work_ns, &window->cycle_work_ns), 1);
	uint64_t cost_ns =
		take_delta(traced->state->window_cost_ns, &window->cycle_window_cost_ns) +
		CYCLE_COST_NS;

	links_detach_all(prober->source, &window->links);
	traced->state->windows_ended++;
	cost_meter_add(&prober->meter, window->gap, end_stretch(traced));
	prober->source->cost_ratio = cost_meter_ratio(&prober->meter);
	/* Gaps that followed each window's own cost would under-sample the costly phases. */
	window->mean_cost_ns =
		window->mean_cost_ns ? (window->mean_cost_ns * 7 + cost_ns) / 8 : cost_ns;
	window->due_work_ns =
		work_ns + (uint64_t)((double)window->mean_cost_ns /
				     MAX(share - steady_share, share * MIN_SHARE) *
				     spacing_after(window->cycles++) * (0.5 + drand48()));
	window->state = WINDOW_DUE_LATER;
}

void ops_windows_interrupt(struct ops_prober *prober, struct ops_process *traced)
{
	if (traced->window.state < WINDOW_OPENING)
		return;
	close_window(traced);
	end_cycle(prober, traced);
}

uint64_t ops_windows_run(struct ops_prober *prober, struct ops_process *traced)
{
	struct ops_window *window = &traced->window;
	uint64_t wait_ns = POLL_NS, work_ns;

	if (window->state == WINDOW_NONE)
		return UINT64_MAX;
	if (now_ns() < window->next_ns)
		return window->next_ns;
	work_ns = process_work_ns(traced);
	window->last_work_ns = work_ns ?: window->last_work_ns;
	if (window->state == WINDOW_DUE_LATER)
		read_caller_times(traced);
	if (window->state == WINDOW_CLOSED)
		end_cycle(prober, traced);
	else if (window->state == WINDOW_DUE_LATER && work_ns >= window->due_work_ns)
		attach_window(prober, traced);
	else if (window->state == WINDOW_DUE_LATER)
		wait_ns = MIN(MAX((window->due_work_ns - work_ns) / 2, 5 * POLL_NS), IDLE_POLL_NS);
	else if (window->state == WINDOW_OPEN && is_long_enough(traced))
		ask_for_mode(traced, OPS_BETWEEN_WINDOWS, WINDOW_CLOSING);
	if (window->state == WINDOW_OPENING && has_changed_mode(traced))
		open_window(traced);
	else if (window->state == WINDOW_CLOSING && has_changed_mode(traced))
		close_window(traced);
	return window->next_ns = now_ns() + (window->state == WINDOW_CLOSED ? NS_PER_MS : wait_ns);
}

void ops_windows_cleanup(struct ops_prober *prober, struct ops_process *traced)
{
	links_detach_all(prober->source, &traced->window.links);
	if (traced->window.callers_clock)
		close(traced->window.callers_clock);
	vec_free(&traced->scales);
}

/*
 * Whether the windows held whole steps, and the steps between them were counted too. A boundary
 * that is missed because the program has made its last call cuts no step short.
 */
static bool counted_whole_steps(const struct ops_process *traced)
{
	const struct ops_state *state = traced->state;

	if (state->is_boundary_windowed)
		return false;
	if (!traced->window.missed_boundaries)
		return state->boundary_key;
	return state->cost_ns + state->window_cost_ns == traced->window.cost_at_miss_ns;
}

/* The calls of the operators that stay on, in all and within windows. */
struct reference {
	double calls;
	double window_calls;
	double work_ns;
};

static struct reference reference_between(const struct progress_marks *from,
					  const struct progress_marks *to)
{
	return (struct reference){
		(double)(to->always_on_calls - from->always_on_calls),
		(double)(to->always_on_window_calls - from->always_on_window_calls),
		(double)(to->work_ns - MIN(from->work_ns, to->work_ns)),
	};
}

/*
 * Each later move leaves fewer operators on, so the calls before it would outweigh those after it.
 * Only the boundary's operator is called alike throughout. Without one, an earlier stretch counts
 * for as many calls as the latest one makes in the same CPU time.
 */
static struct reference reference_since(const struct ops_process *traced,
					const struct ops_scale *scale,
					const struct progress_marks *now)
{
	const struct ops_scale *last = vec_last(&traced->scales);
	struct reference latest = reference_between(&last->start, now), sum = latest;

	if (scale < last && scale->has_one_boundary && counted_whole_steps(traced))
		return (struct reference){
			(double)(now->boundary_calls - scale->start.boundary_calls),
			(double)(now->boundary_window_calls - scale->start.boundary_window_calls)
		};
	if (!latest.calls || !latest.work_ns)
		return reference_between(&scale->start, now);
	for (; scale < last; scale++) {
		struct reference stretch = reference_between(&scale->start, &scale[1].start);
		double calls = latest.calls * stretch.work_ns / latest.work_ns;

		sum.calls += calls;
		sum.window_calls += calls * stretch.window_calls / MAX(stretch.calls, 1);
	}
	return sum;
}

static bool has_same_callers(const struct ops_process *traced)
{
	return !traced->window.callers_clock ||
	       traced->state->thread_changes == traced->window.thread_changes;
}

/*
 * Windows are brief, so one long wait in them would multiply every time. A caller's own rate of
 * waiting, if it is over a longer time, is a limit: that has its waits after waking too.
 */
static uint64_t windows_waited_ns(const struct progress_marks *from,
				  const struct progress_marks *to)
{
	double active_ns = (double)(to->window_active_ns - from->window_active_ns);
	double waited_ns = (double)(to->window_waited_ns - from->window_waited_ns);
	double ran_ns = (double)(to->caller.runtime_ns - from->caller.runtime_ns);
	double delay_ns = (double)(to->caller.run_delay_ns - from->caller.run_delay_ns);

	return (uint64_t)(ran_ns > active_ns ? fmin(waited_ns, active_ns * delay_ns / ran_ns)
					     : waited_ns);
}

/* CPU time is no measure where probes took most of a window: the rest is mostly their error. */
void ops_windows_write_scales(struct ops_prober *prober, const struct ops_process *traced,
			      uint64_t time_ns)
{
	struct progress_marks now =
		traced->scales.count ? progress_of(traced) : (struct progress_marks){};

	vec_for_each(scale, &traced->scales) {
		struct record record = { .type = RECORD_OP_SCALE,
					 .time_ns = time_ns,
					 .process = traced->process->id,
					 .scale.id = scale->id };
		struct reference reference = reference_since(traced, scale, &now);
		uint64_t work_ns =
			now.window_work_ns - MIN(scale->start.window_work_ns, now.window_work_ns);

		record.scale.waited_ns = windows_waited_ns(&scale->start, &now);
		record.scale.active_ns = now.window_active_ns - scale->start.window_active_ns;
		if (reference.window_calls >=
		    (counted_whole_steps(traced) ? 1 : MIN_REFERENCE_CALLS)) {
			record.scale.whole = (uint64_t)llround(reference.calls);
			record.scale.in_windows = (uint64_t)llround(reference.window_calls);
		} else if (work_ns > now.window_cost_ns - scale->start.window_cost_ns &&
			   now.work_ns > scale->start.work_ns && has_same_callers(traced)) {
			record.scale.whole = now.work_ns - scale->start.work_ns;
			record.scale.in_windows = work_ns;
		}
		source_write_record(prober->source, &record);
	}
}
