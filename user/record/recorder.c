#include "record/recorder.h"

#include <malloc.h>
#include <sys/resource.h>

#include "record/arming.h"
#include "record/describe.h"
#include "record/disarming.h"
#include "record/processes.h"
#include "sources/probes/links.h"
#include "stacks/elf/source_lines.h"

#define BASE_DESCRIPTORS 384 /* most are of BPF maps, programs and links */
/* Three events with a link each, two for mappings, and with a PMU three for loads and five
 * counters. */
#define DESCRIPTORS_PER_CPU 16
#define DETACH_WAIT_MS 2000

static void *prefetch(void *context)
{
	const struct source_services *services = context;

	for (enum source_id id = 0; id < SOURCE_IDS; id++) {
		struct source *source = services->sources[id];

		if (source->ops->prefetch && source->mode != MODE_OFF)
			source->ops->prefetch(source);
	}
	return NULL;
}

static int load_sources(struct recorder *recorder, struct error *err)
{
	for (size_t i = 0; i < SOURCE_IDS; i++) {
		struct source *source = recorder->services.sources[i];

		if (source_load(source))
			vec_push(&recorder->sources, source);
		else if (source->ops->is_required)
			return error_set(err, -ENOTSUP, "%s", source->failure);
	}
	return 0;
}

/* In reverse, for the reason that sources.def gives. */
static int attach_sources(struct recorder *recorder, struct error *err)
{
	for (size_t i = recorder->sources.count; i-- > 0;) {
		struct source *source = recorder->sources.items[i];
		int result = source->ops->attach ? source->ops->attach(source, err) : 0;

		if (result && source->ops->is_required)
			return result;
		if (result)
			source_caveat(source, CAVEAT_FAILED, .message = err->text);
	}
	return 0;
}

/* The files of running targets are read on another thread, while the kernel verifies programs. */
static int open_sources(struct recorder *recorder, struct error *err)
{
	struct source_services *services = &recorder->services;
	bool is_prefetching;
	pthread_t prefetcher;
	int result;

	for (size_t i = 0; i < SOURCE_IDS; i++)
		services->sources[i] = source_create(i, &recorder->context, services);
	is_prefetching = recorder->context.config->pids.count &&
			 pthread_create(&prefetcher, NULL, prefetch, services) == 0;
	/* libbpf parses the kernel's BTF for each object, and fresh pages are most of that cost. */
	mallopt(M_MMAP_THRESHOLD, 32 << 20);
	mallopt(M_TRIM_THRESHOLD, 64 << 20);
	kernel_types_open(&services->kernel_types);
	result = load_sources(recorder, err) ?: attach_sources(recorder, err);
	kernel_types_release(&services->kernel_types);
	if (is_prefetching)
		pthread_join(prefetcher, NULL);
	mallopt(M_MMAP_THRESHOLD, 1 << 20);
	mallopt(M_TRIM_THRESHOLD, 4 << 20);
	malloc_trim(0);
	return result;
}

/* Each mapped file stays open, and each watched thread takes a descriptor per CPU. */
static int raise_file_limit(struct error *err)
{
	rlim_t needed = BASE_DESCRIPTORS + DESCRIPTORS_PER_CPU * sysconf(_SC_NPROCESSORS_ONLN);
	rlim_t limit = proc_raise_file_limit();

	if (limit < needed)
		return error_set(
			err, -EMFILE,
			"recording needs %lu descriptors, and may have %lu; raise `ulimit -n`",
			needed, limit);
	return 0;
}

int recorder_open(struct recorder *recorder, const struct config *config, int capture_fd,
		  struct rotation_state *rotation_state, struct error *err)
{
	struct source_context *context = &recorder->context;
	struct source_services *services = &recorder->services;
	int result = raise_file_limit(err);

	if (result)
		return result;
	context->config = config;
	context->features = features_probe();
	services->phases =
		(struct marker){ PHASE_LOADING | PHASE_ENDING, &services->capture.dictionary };
	services->library.dictionary = &services->capture.dictionary;
	capture_writer_init(&services->capture, capture_fd);
	services->capture.rotation_state = rotation_state;
	result = keeper_start(&services->keeper, &context->features, err);
	if (result)
		return result;
	context->calibration.timer_ns = calibrate_timer();
	context->calibration.hook_ns = calibrate_hook();
	/* With a cgroup or the whole host, the side band's events are on the CPUs, not on threads.
	 */
	if (config->command || config->pids.count)
		context->calibration.switches = switch_costs_measure();
	calibrate_probes(&context->calibration, &services->keeper);
	code_library_warm_up(&services->library, config->command);
	result = open_sources(recorder, err);
	if (result)
		return result;
	services->library.kernel_rules = services_shared_map(services, "shared_rules");
	for (size_t i = 0; i < INTERPRETER_COUNT; i++)
		services->library.interpreters.maps[i] =
			services_shared_map(services, all_interpreters[i]->map_name);
	services->library.kernel_generation = services_shared_map(services, "shared_generation");
	context->has_backlog = &recorder->drain.has_backlog;
	result = hold_open(&recorder->hold, services_shared_map(services, "hold_slots"),
			   services_shared_map(services, "hold_doorbell"), err);
	if (result)
		return result;
	return sideband_open(&recorder->sideband, err)
		       ?: drain_start(&recorder->drain,
				      services_shared_map(services, "shared_ring"),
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
	struct source_services *services = &recorder->services;
	uint64_t time_ns;

	catch_up(recorder);
	table_for_each(struct process, process, &recorder->context.processes) {
		process->is_older = process->id != recorder->launcher;
		arming_offer(recorder, process, ARMING_IN_TIME);
	}
	kallsyms_finish_loading(&services->library.kallsyms);
	recorder->is_active = true;
	describe_host(recorder);
	describe_config(recorder);
	processes_announce(recorder);
	services->capture.origin_ns = time_ns = now_ns();
	vec_for_each(source, &recorder->sources)
		source_set_active(*source, true, time_ns);
	governor_start(recorder, time_ns);
	describe_session(recorder);
}

static void wake_sources(struct recorder *recorder)
{
	recorder->wake_ns = UINT64_MAX;
	vec_for_each(source, &recorder->sources) {
		uint64_t next_ns =
			(*source)->ops->wake ? (*source)->ops->wake(*source) : UINT64_MAX;

		recorder->wake_ns = MIN(recorder->wake_ns, next_ns);
	}
}

void recorder_poll(struct recorder *recorder)
{
	struct held_thread *held = hold_take_turn(&recorder->hold);

	if (held) {
		catch_up(recorder);
		arming_offer_held(recorder, held);
		hold_resume(&recorder->hold, held);
		return;
	}
	recorder->context.consumed_ns = drain_release(&recorder->drain, processes_follow, recorder);
	if (!recorder->is_active)
		return;
	disarming_check_keeper(recorder);
	arming_offer_new(recorder);
	if (now_ns() >= recorder->governor.due_ns)
		governor_review(recorder, now_ns());
	if (now_ns() >= recorder->wake_ns)
		wake_sources(recorder);
}

void recorder_tick(struct recorder *recorder)
{
	uint64_t time_ns = now_ns();

	recorder_tell(recorder, tick, time_ns);
	disarming_review(recorder, time_ns);
	governor_review(recorder, now_ns());
}

/* With the keeper's and the helpers'. The keeper may have ended, so the sum is kept from falling.
 */
static uint64_t own_cpu_ns(struct recorder *recorder)
{
	struct source_services *services = &recorder->services;

	if (services->keeper.pid > 0)
		recorder->keeper_cpu_ns =
			MAX(recorder->keeper_cpu_ns, proc_cpu_ns(services->keeper.pid));
	return clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) + recorder->keeper_cpu_ns +
	       source_lines_cpu_ns(&services->library.images);
}

static void write_own_cost(struct recorder *recorder, uint64_t time_ns)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	recorder_write(recorder, RECORD_TICK, time_ns, 0,
		       .tick = { .recorder_cpu_ns = own_cpu_ns(recorder),
				 .recorder_peak_bytes = usage.ru_maxrss * 1024 });
}

int recorder_flush(struct recorder *recorder, uint64_t time_ns)
{
	recorder_tell(recorder, flush, time_ns);
	governor_flush(recorder, time_ns);
	write_own_cost(recorder, time_ns);
	return capture_flush(&recorder->services.capture);
}

/* A program that is held, or execs just now, must not go on while it may have breakpoints. */
static void end_holds(struct recorder *recorder)
{
	bool has_probes = false;

	table_for_each(struct process, process, &recorder->context.processes)
		has_probes |= process->probed.count > 0;
	if (has_probes)
		keeper_await_exit(&recorder->services.keeper, DETACH_WAIT_MS);
	hold_cleanup(&recorder->hold);
}

uint64_t recorder_stop(struct recorder *recorder)
{
	uint64_t time_ns;

	disarming_check_keeper(recorder);
	turns_end(&recorder->governor.turns);
	recorder_tell(recorder, prepare_stop);
	vec_for_each(source, &recorder->sources) {
		if ((*source)->ops->stops_first)
			source_set_active(*source, false, 0);
	}
	time_ns = now_ns();
	vec_for_each(source, &recorder->sources)
		source_set_active(*source, false, time_ns);
	keeper_dismiss(&recorder->services.keeper);
	catch_up(recorder);
	table_for_each(struct process, process, &recorder->context.processes)
		processes_end_program(recorder, process, time_ns);
	end_holds(recorder);
	recorder->is_active = false;
	recorder_flush(recorder, time_ns);
	/* Measuring the peaks loads the host, which an agent must not do. */
	vec_for_each(source, &recorder->sources) {
		if ((*source)->ops->needs_peaks && !(*source)->idle &&
		    !recorder->services.capture.rotation_state)
			describe_peaks(recorder);
	}
	return time_ns;
}

void recorder_cleanup(struct recorder *recorder)
{
	struct source_context *context = &recorder->context;
	struct source_services *services = &recorder->services;

	if (!context->config)
		return;
	keeper_dismiss(&services->keeper);
	end_holds(recorder);
	drain_cleanup(&recorder->drain);
	sideband_cleanup(&recorder->sideband);
	for (size_t i = SOURCE_IDS; i-- > 0;) {
		if (services->sources[i])
			source_destroy(services->sources[i]);
	}
	vec_free(&recorder->sources);
	table_for_each(struct process, process, &context->processes) {
		links_forget(services, process);
		vec_free(&process->probed);
		space_cleanup(&process->space);
		process_memory_cleanup(&process->memory);
	}
	table_for_each(struct probe_plan, plan, &services->plans) {
		for (enum link_group group = 0; group < LINK_GROUPS; group++)
			vec_free(&plan->points[group]);
	}
	table_clear(&services->plans);
	table_clear(&services->copiers);
	table_clear(&services->site_layouts);
	marker_cleanup(&services->phases);
	table_clear(&context->processes);
	governor_cleanup(&recorder->governor);
	kernel_types_cleanup(&services->kernel_types);
	code_library_cleanup(&services->library);
	capture_writer_cleanup(&services->capture);
}
