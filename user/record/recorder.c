#include "record/recorder.h"

#include <malloc.h>
#include <sys/resource.h>

#include "record/arming.h"
#include "record/describe.h"
#include "record/disarming.h"
#include "record/governor.h"
#include "record/processes.h"
#include "record/scout.h"
#include "runtimes/candidates.h"

#define BASE_DESCRIPTORS 256
/* Three events with a link each, two for mappings, and with a PMU three for loads and five
 * counters. */
#define DESCRIPTORS_PER_CPU 16

static const struct source_ops *const all_sources[] = {
	&tasks_ops,    &cpu_ops,	&stacks_ops,   &resident_ops, &tensor_ops, &operators_ops,
	&heap_ops,     &custom_ops,	&pages_ops,    &layout_ops,   &usage_ops,  &misses_ops,
	&gc_ops,       &sched_ops,	&io_ops,       &device_ops,   &gpu_ops,	   &cuda_ops,
	&counters_ops, &throttling_ops, &pressure_ops, &rapl_ops,     &nvml_ops,
};

_Static_assert(ARRAY_SIZE(all_sources) <= MAX_SOURCES, "raise MAX_SOURCES in governor.h");

const char *recorder_source_name(size_t index)
{
	return index + 1 < ARRAY_SIZE(all_sources) ? all_sources[index + 1]->name : NULL;
}

static int load_sources(struct recorder *recorder, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(all_sources); i++) {
		struct source *source = source_create(all_sources[i], &recorder->context);

		if (source->status < STATUS_UNAVAILABLE)
			vec_push(&recorder->sources, source);
		else
			vec_push(&recorder->failed_sources, source);
		if (!recorder->sources.count)
			return error_set(err, -ENOTSUP, "%s", source->reason);
	}
	return 0;
}

/* In reverse: a tracepoint runs its programs in order, and the first source's removes targets. */
static int attach_sources(struct recorder *recorder, struct error *err)
{
	for (size_t i = recorder->sources.count; i-- > 0;) {
		struct source *source = recorder->sources.items[i];
		int result = source->ops->attach ? source->ops->attach(source, err) : 0;

		if (result && i == 0)
			return result;
		if (result)
			source_caveat(source, STATUS_UNAVAILABLE, "%s", err->text);
	}
	return 0;
}

/* Each mapped file stays open, and each watched thread takes a descriptor per CPU. */
static int raise_file_limit(struct error *err)
{
	rlim_t needed = BASE_DESCRIPTORS + DESCRIPTORS_PER_CPU * sysconf(_SC_NPROCESSORS_ONLN);
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	if (limit.rlim_max < needed)
		return error_set(
			err, -EMFILE,
			"recording needs %lu descriptors, and may have %lu; raise `ulimit -n`",
			needed, limit.rlim_max);
	return 0;
}

int recorder_open(struct recorder *recorder, struct config *config, int capture_fd,
		  struct rotation_state *rotation_state, struct error *err)
{
	struct source_context *context = &recorder->context;
	scoped(scout) struct scout scout = {};
	int result = raise_file_limit(err);

	if (result)
		return result;
	context->config = config;
	context->features = features_probe();
	context->phases =
		(struct marker){ PHASE_LOADING | PHASE_ENDING, &context->capture.dictionary };
	context->library.dictionary = &context->capture.dictionary;
	capture_writer_init(&context->capture, capture_fd);
	context->capture.rotation_state = rotation_state;
	result = keeper_start(&context->keeper, &context->features, err);
	if (result)
		return result;
	context->calibration.timer_ns = calibrate_timer();
	calibrate_probes(&context->calibration, &context->keeper);
	code_library_warm_up(&context->library, config->command);
	scout_start(&scout, context);
	/* libbpf parses the kernel's BTF anew for each object, and fresh pages are most of that
	 * cost. */
	mallopt(M_MMAP_THRESHOLD, 32 << 20);
	mallopt(M_TRIM_THRESHOLD, 64 << 20);
	kernel_types_open(&context->kernel_types);
	result = load_sources(recorder, err) ?: attach_sources(recorder, err);
	kernel_types_release(&context->kernel_types);
	scout_cleanup(&scout);
	mallopt(M_MMAP_THRESHOLD, 1 << 20);
	mallopt(M_TRIM_THRESHOLD, 4 << 20);
	malloc_trim(0);
	if (result)
		return result;
	context->library.kernel_rules = source_shared_map(context, "shared_rules");
	for (size_t i = 0; i < INTERPRETER_COUNT; i++)
		context->library.interpreters.maps[i] =
			source_shared_map(context, all_interpreters[i]->map_name);
	context->library.kernel_generation = source_shared_map(context, "shared_generation");
	context->has_backlog = &recorder->drain.has_backlog;
	result = hold_open(&recorder->hold, source_shared_map(context, "hold_request"),
			   source_shared_map(context, "hold_doorbell"), err);
	if (result)
		return result;
	return sideband_open(&recorder->sideband, err)
		       ?: drain_start(&recorder->drain, source_shared_map(context, "shared_ring"),
				      &recorder->sideband, config_waiting_bytes(config), err);
}

static void catch_up(struct recorder *recorder)
{
	uint64_t time_ns = now_ns();

	while (drain_release(&recorder->drain, processes_follow, recorder) < time_ns)
		;
}

void recorder_start(struct recorder *recorder)
{
	struct source_context *context = &recorder->context;
	uint64_t time_ns;

	catch_up(recorder);
	table_for_each(struct process, process, &context->processes) {
		process->is_older = process->id != recorder->launcher;
		arming_offer(recorder, process, ARMING_IN_TIME);
	}
	kallsyms_finish_loading(&context->library.kallsyms);
	recorder->is_active = true;
	describe_setting(context);
	processes_announce(recorder);
	context->capture.origin_ns = time_ns = now_ns();
	recorder_tell(recorder, set_active, true, time_ns);
	describe_session(context);
}

static void wake_sources(struct recorder *recorder)
{
	recorder->context.wake_ns = UINT64_MAX;
	vec_for_each(source, &recorder->sources) {
		uint64_t next_ns =
			(*source)->ops->wake ? (*source)->ops->wake(*source) : UINT64_MAX;

		recorder->context.wake_ns = MIN(recorder->context.wake_ns, next_ns);
	}
}

void recorder_poll(struct recorder *recorder)
{
	if (hold_take_turn(&recorder->hold)) {
		catch_up(recorder);
		arming_offer_held(recorder);
		hold_resume(&recorder->hold);
		return;
	}
	recorder->context.settled_ns = drain_release(&recorder->drain, processes_follow, recorder);
	if (!recorder->is_active)
		return;
	disarming_check_keeper(recorder);
	arming_offer_new(recorder);
	if (now_ns() >= recorder->context.wake_ns)
		wake_sources(recorder);
}

void recorder_tick(struct recorder *recorder)
{
	uint64_t time_ns = now_ns();

	recorder_tell(recorder, tick, time_ns);
	disarming_review(recorder, time_ns);
	governor_review(recorder, time_ns);
}

static void write_own_cost(struct recorder *recorder, uint64_t time_ns)
{
	uint64_t held_ns = take_delta(recorder->hold.held_ns, &recorder->written_held_ns);
	struct capture_writer *capture = &recorder->context.capture;
	struct rusage usage;

	if (held_ns)
		capture_write(capture,
			      &(struct record){ RECORD_COST, time_ns,
						.cost = { capture_string(capture, tasks_ops.name),
							  held_ns } });
	getrusage(RUSAGE_SELF, &usage);
	capture_write(capture, &(struct record){ RECORD_TICK, time_ns,
						 .tick = { clock_read_ns(CLOCK_PROCESS_CPUTIME_ID),
							   usage.ru_maxrss * 1024 } });
}

int recorder_flush(struct recorder *recorder, uint64_t time_ns)
{
	recorder_tell(recorder, flush, time_ns);
	write_own_cost(recorder, time_ns);
	return capture_flush(&recorder->context.capture);
}

uint64_t recorder_stop(struct recorder *recorder)
{
	uint64_t time_ns;

	disarming_check_keeper(recorder);
	/* No thread's time may add up to more than the recording's. */
	vec_for_each(source, &recorder->sources) {
		if ((*source)->ops == &sched_ops)
			sched_ops.set_active(*source, false, 0);
	}
	time_ns = now_ns();
	recorder_tell(recorder, set_active, false, time_ns);
	keeper_dismiss(&recorder->context.keeper);
	hold_cleanup(&recorder->hold);
	catch_up(recorder);
	table_for_each(struct process, process, &recorder->context.processes)
		processes_end_program(recorder, process, time_ns);
	recorder->is_active = false;
	recorder_flush(recorder, time_ns);
	/* Only operators are set against the peaks, and an agent must not load its host. */
	vec_for_each(source, &recorder->sources) {
		if ((*source)->ops == &operators_ops && !(*source)->idle_reason &&
		    !recorder->context.capture.rotation_state)
			describe_peaks(&recorder->context);
	}
	return time_ns;
}

void recorder_cleanup(struct recorder *recorder)
{
	struct source_context *context = &recorder->context;

	if (!context->config)
		return;
	keeper_dismiss(&context->keeper);
	hold_cleanup(&recorder->hold);
	drain_cleanup(&recorder->drain);
	sideband_cleanup(&recorder->sideband);
	while (recorder->sources.count)
		source_destroy(recorder->sources.items[--recorder->sources.count]);
	vec_for_each(source, &recorder->failed_sources)
		source_destroy(*source);
	vec_free(&recorder->sources);
	vec_free(&recorder->failed_sources);
	table_for_each(struct process, process, &context->processes) {
		vec_free(&process->probed);
		space_cleanup(&process->space);
		process_memory_cleanup(&process->memory);
	}
	table_for_each(candidate_vec, candidates, &context->prefetched_candidates)
		candidates_cleanup(candidates);
	table_clear(&context->prefetched_candidates);
	table_clear(&context->copiers);
	table_clear(&context->site_layouts);
	marker_cleanup(&context->phases);
	table_clear(&context->processes);
	table_clear(&recorder->allowances);
	kernel_types_cleanup(&context->kernel_types);
	code_library_cleanup(&context->library);
	capture_writer_cleanup(&context->capture);
}
