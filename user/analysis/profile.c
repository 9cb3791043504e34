#include "analysis/profile.h"

#include <errno.h>
#include <math.h>

#include "analysis/ranks/stragglers.h"
#include "base/secrets.h"
#include "base/text.h"
#include "capture/schema.h"

static void add_property(struct profile *profile, struct origin *origin,
			 const struct record *record)
{
	const char *key = profile_string(profile, record->property.key),
		   *value = profile_string(profile, record->property.value);

	/* Readings are kept by these two, so a forged capture must not keep changing them. */
	if (strcmp(key, "hostname") == 0 && !origin->host)
		origin->host = record->property.value;
	if (strcmp(key, "cpu_model") == 0)
		origin->cpu_model = record->property.value;
	if (strcmp(key, "pressure_of") == 0 && !origin->pressure_of)
		origin->pressure_of = record->property.value;
	if (strcmp(key, "target") == 0)
		origin->target = origin_parse_target(value);
	profile->device_time.is_wanted |= strcmp(key, "device_time") == 0;
	if (profile->origin)
		return;
	vec_push(&profile->properties, { record->property.section, record->property.kind,
					 record->property.key, record->property.value });
	if (!profile->steps.wanted && (strcmp(key, "step") == 0 || strcmp(key, "step_end") == 0)) {
		profile->steps.wanted = value;
		profile->steps.is_wanted_end = strcmp(key, "step_end") == 0;
	}
	if (strcmp(key, "large_bytes") == 0)
		memory_set_large_bytes(&profile->memory, strtoull(value, NULL, 10));
}

static void add_session_record(struct profile *profile, const struct record *record)
{
	struct origin *origin = &profile->origins.items[profile->origin];

	switch (record->type) {
	case RECORD_SESSION:
		origin->id = record->session.id;
		if (profile->origin)
			break;
		profile->id = record->session.id;
		profile->start_unix_ns = record->session.start_unix_ns;
		profile->command = record->session.command;
		break;
	case RECORD_PROPERTY:
		add_property(profile, origin, record);
		break;
	case RECORD_OP_FUNCTION:
		operators_add(&profile->operators, record);
		break;
	case RECORD_READING:
		readings_add(&profile->readings, record, origin);
		break;
	case RECORD_TICK:
		profile->recorder_cpu_ns +=
			take_delta(record->tick.recorder_cpu_ns, &origin->recorder_cpu_ns);
		profile->recorder_peak_bytes =
			MAX(profile->recorder_peak_bytes, record->tick.recorder_peak_bytes);
		break;
	case RECORD_END:
		profile->has_command_failed |= record->end.exit_code != 0;
		profile->has_end = true;
		profile->duration_ns =
			profile->origins.count > 1 ? profile->duration_ns : record->time_ns;
		break;
	default:
		quality_add(&profile->quality, &profile->dictionary, profile->origin,
			    profile->origins.count, record);
		break;
	}
}

static bool is_counter(const struct profile *profile, const struct record *record)
{
	const struct call_node *node =
		record->type == RECORD_SPAN
			? call_tree_find(&profile->operators.tree, record->span.node)
			: NULL;

	return node && node->kind == OP_COUNTER;
}

static void add_span(struct profile *profile, const struct record *record)
{
	struct thread_summary *thread =
		tasks_thread(&profile->tasks, record->process, record->span.tid);

	thread->operators_ns += MIN(record->span.self_ns, record->span.duration_ns);
	uneven_calls_add(&profile->uneven_calls, &profile->operators.tree, thread, record);
}

static void add_process_record(struct profile *profile, const struct record *record,
			       uint32_t whole_stack)
{
	switch (record->type) {
	case RECORD_PROCESS:
		tasks_add(&profile->tasks, record);
		tasks_process(&profile->tasks, record->process)->origin = profile->origin;
		tasks_process(&profile->tasks, record->process)->host =
			profile->origins.items[profile->origin].host;
		break;
	case RECORD_EXIT:
	case RECORD_THREAD:
	case RECORD_THREAD_NAME:
	case RECORD_RUNQUEUE:
	case RECORD_RESIDENT:
		tasks_add(&profile->tasks, record);
		break;
	case RECORD_WAIT_TOTALS:
	case RECORD_WAIT:
	case RECORD_STATE:
		waits_add(&profile->waits, &profile->tasks, record, whole_stack);
		break;
	case RECORD_CALLS:
		calls_add(&profile->calls, record);
		break;
	case RECORD_READING:
		readings_add(&profile->readings, record, &profile->origins.items[profile->origin]);
		break;
	case RECORD_COLLECTIVE:
	case RECORD_COLLECTIVE_WAIT:
		collectives_add(&profile->collectives, profile, record);
		break;
	case RECORD_SAMPLE:
		cpu_profile_add(&profile->cpu, record);
		break;
	case RECORD_SPAN:
		add_span(profile, record);
		break;
	case RECORD_OP_TOTALS ... RECORD_OP_CAVEAT:
	case RECORD_OP_NODE ... RECORD_OP_SCALE:
		operators_add(&profile->operators, record);
		break;
	default:
		break;
	}
	if (!profile->options.skips_path)
		histories_add(&profile->histories, &profile->tasks, record, whole_stack);
	memory_add(&profile->memory, record);
	device_time_add(&profile->device_time, &profile->operators.tree, &profile->dictionary,
			record);
	device_tensors_add(&profile->device_tensors, record);
	call_samples_add(&profile->call_samples, &profile->dictionary, record);
	layers_add(&profile->layers, &profile->dictionary, record);
	gauges_add(&profile->gauges, &profile->operators.tree, record);
	steps_add(&profile->steps, &profile->operators.tree, &profile->dictionary, record);
	if (profile->options.wants_timeline && !is_counter(profile, record))
		timeline_add(&profile->timeline, &profile->tasks, &profile->dictionary, record);
}

static bool is_selected(const struct profile *profile, const struct record *record)
{
	const struct profile_options *options = &profile->options;
	const struct process_summary *process;

	if (!options->pid && !options->container)
		return true;
	if (record->type == RECORD_PROCESS &&
	    (!options->pid || record->identity.pid == options->pid) &&
	    (!options->container ||
	     (record->identity.container &&
	      strncasecmp(profile_string(profile, record->identity.container), options->container,
			  strlen(options->container)) == 0)))
		return true;
	process = table_find(&profile->tasks.processes_by_id, &record->process);
	return process && process->pid;
}

/* Captures of version 0.1.0 hold commands as they were typed. */
static void mask_command(struct profile *profile, uint64_t *command)
{
	scoped(memory) char *masked = secrets_mask_line(profile_string(profile, *command));

	if (*command)
		*command = dictionary_add_string(&profile->dictionary, masked);
}

static void add_record(void *context, struct record *record)
{
	struct profile *profile = context;
	uint64_t *stack =
		profile->has_stack[record->type] ? record_field(record, FIELD_STACK) : NULL;
	uint32_t whole_stack = stack ? *stack : 0;

	if (stack && !profile->options.keeps_all_frames)
		*stack = folding_apply(&profile->folding, &profile->dictionary, whole_stack);
	if (record->type == RECORD_SESSION)
		mask_command(profile, &record->session.command);
	if (record->type == RECORD_PROCESS)
		mask_command(profile, &record->identity.command);
	profile->events++;
	profile->duration_ns = MAX(profile->duration_ns, record->time_ns);
	if (record->process && !is_selected(profile, record))
		return;
	if (record->process)
		add_process_record(profile, record, whole_stack);
	else
		add_session_record(profile, record);
	coverage_add(&profile->coverage, &profile->dictionary, profile->origin, record);
	topic_states_add(&profile->topic_states, record);
}

struct origin *profile_add_origin(struct profile *profile)
{
	return vec_push(&profile->origins,
			{ .range = { profile->options.from_ns, profile->options.to_ns ?: UINT64_MAX,
				     add_record } });
}

void profile_begin(struct profile *profile, struct dictionary dictionary,
		   struct profile_options options)
{
	*profile = (struct profile){ options, dictionary, .steps.wanted = options.step,
				     .steps.is_wanted_end = options.is_step_end };
	if (options.pid)
		profile->tasks.selection = ONE_PROCESS;
	else if (options.container)
		profile->tasks.selection = ONE_CONTAINER;
	profile_add_origin(profile);
	topic_states_init(&profile->topic_states);
	for (int type = RECORD_FRAME; type < RECORD_TYPES; type++)
		profile->has_stack[type] = record_field(&(struct record){ type }, FIELD_STACK);
	memory_init(&profile->memory, &profile->dictionary);
	profile->waits.marker = (struct marker){ WAIT_KIND_MARKS, &profile->dictionary };
}

void profile_add(void *context, struct record *record)
{
	struct profile *profile = context;
	struct origin *origin = &profile->origins.items[profile->origin];

	if (profile->options.from_ns && !profile->has_begun &&
	    record->time_ns + origin->offset_ns >= profile->options.from_ns) {
		profile->has_begun = true;
		tasks_forget_past(&profile->tasks);
	}
	origin_pass(origin, profile->origin, profile, record);
}

void profile_end_origin(struct profile *profile)
{
	table_for_each(const struct process_summary, process, &profile->tasks.processes_by_id) {
		if (process->origin != profile->origin || process->has_ended)
			continue;
		tasks_add(&profile->tasks,
			  &(struct record){ RECORD_EXIT, profile->duration_ns, process->id });
		for (int i = 0; i < POOL_KINDS; i++)
			pool_lose_sight(&profile->memory.pools[i], process->id,
					profile->duration_ns);
	}
}

int profile_load(struct profile *profile, FILE *capture, const char *name,
		 struct profile_options options, struct error *err)
{
	struct dictionary dictionary;
	int ending;

	dictionary_init(&dictionary);
	profile_begin(profile, dictionary, options);
	ending = capture_read(capture, name, &profile->dictionary, profile_add, profile, err);
	profile->is_damaged = ending == CAPTURE_DAMAGED;
	return ending < 0 ? ending : profile_finish(profile, name, err);
}

static struct machine_peaks peaks_of(const struct profile *profile)
{
	const char *reason = profile_host_text(profile, "peaks_reason");
	struct machine_peaks peaks = { .l2_bytes = profile_host_figure(profile, "l2_cache_bytes"),
				       .l3_bytes = profile_host_figure(profile, "cache_bytes") };

	vec_for_each(origin, &profile->origins) {
		if (origin->cpu_model != profile->origins.items->cpu_model)
			return (struct machine_peaks){
				.reason = "the hosts have different CPUs; report each host alone"
			};
	}
	if (!*reason)
		reason = "the machine's peaks had not been measured; run `sudo opscope doctor "
			 "--calibrate`, and record again";
	peaks.reason = reason;
	for (enum peak_kind kind = 0; kind < PEAK_KINDS; kind++) {
		scoped(memory) char *of_core = concat("core_", peak_property(kind), NULL);

		peaks.core.of[kind] = fmax(profile_host_figure(profile, of_core), 0);
		peaks.all.of[kind] = fmax(profile_host_figure(profile, peak_property(kind)), 0);
	}
	return peaks;
}

/* A step's bytes, or the tensors', are about what passes through a cache before any is used again.
 */
static double cycled_bytes(const struct profile *profile)
{
	return fmax(profile->steps.shown ? profile->operators.bytes / (double)profile->steps.count
					 : 0,
		    (double)profile->memory.pools[POOL_TENSOR].totals.peak_bytes);
}

int profile_finish(struct profile *profile, const char *name, struct error *err)
{
	const struct profile_options options = profile->options;
	bool has_shared_out = false;
	uint64_t capture_ns = 0;

	vec_for_each(origin, &profile->origins) {
		has_shared_out |= origin->range.has_shared_out;
		profile->has_several_hosts |= origin->host != profile->origins.items->host;
		capture_ns = MAX(capture_ns, origin->end_ns);
	}
	quality_finish(&profile->quality, profile->origins.count);
	if (!profile->id)
		return error_set(err, -EINVAL,
				 "%s %s before its recording begins; copy or record it again", name,
				 profile->is_damaged ? "is damaged" : "ends");
	if (options.from_ns && options.from_ns >= capture_ns)
		return error_set(err, -EINVAL, "%s is only %s long; give an earlier --from", name,
				 figure_duration(capture_ns).text);
	if (has_shared_out)
		quality_mark_prorated(&profile->quality);
	profile->operators.is_shared_out = has_shared_out;
	if (!profile->recorder_peak_bytes && !profile->cpu.samples &&
	    !profile->memory.pools[POOL_HEAP].level.peak)
		quality_mark_unflushed(&profile->quality);
	tasks_finish(&profile->tasks, profile->duration_ns);
	if ((options.pid || options.container) && !profile->tasks.processes.count)
		return error_set(err, -ESRCH, "%s has no such %s; `-f json` lists what it has",
				 name, options.pid ? "process" : "container");
	if (options.container && profile->tasks.containers.count > 1)
		return error_set(err, -EINVAL,
				 "'%s' begins the ids of several containers; give more of it",
				 options.container);
	readings_finish(&profile->readings, &profile->dictionary, profile->has_several_hosts);
	waits_finish(&profile->waits, &profile->dictionary);
	cpu_profile_finish(&profile->cpu, &profile->dictionary);
	operators_finish(&profile->operators, &profile->dictionary);
	call_samples_finish(&profile->call_samples, &profile->operators, &profile->tasks,
			    &profile->dictionary);
	operator_samples_add(&profile->operators, &profile->outside, &profile->cpu,
			     &profile->dictionary);
	layers_finish(&profile->layers, &profile->operators, &profile->dictionary);
	calls_finish(&profile->calls, &profile->operators, &profile->dictionary);
	device_time_finish(&profile->device_time, profile);
	steps_finish(&profile->steps);
	collectives_finish(&profile->collectives, profile);
	path_find(&profile->path, profile);
	stragglers_find(&profile->collectives, profile);
	memory_finish(&profile->memory,
		      &(struct memory_inputs){ &profile->dictionary, &profile->operators,
					       &profile->tasks.resident, options.suppressions,
					       profile->duration_ns });
	timeline_finish(&profile->timeline);
	roofline_draw(&profile->roofline, peaks_of(profile), cycled_bytes(profile),
		      &profile->operators, &profile->tasks, &profile->dictionary);
	return 0;
}

void profile_cleanup(struct profile *profile)
{
	topic_states_cleanup(&profile->topic_states);
	vec_free(&profile->roofline.points);
	vec_for_each(origin, &profile->origins)
		origin_cleanup(origin);
	vec_free(&profile->origins);
	timeline_cleanup(&profile->timeline);
	memory_release(&profile->memory);
	steps_cleanup(&profile->steps);
	table_clear(&profile->uneven_calls.by_stack);
	gauges_cleanup(&profile->gauges);
	vec_free(&profile->outside.functions);
	call_samples_cleanup(&profile->call_samples);
	layers_cleanup(&profile->layers);
	operators_cleanup(&profile->operators);
	cpu_profile_cleanup(&profile->cpu);
	device_time_cleanup(&profile->device_time);
	device_tensors_cleanup(&profile->device_tensors);
	calls_cleanup(&profile->calls);
	readings_cleanup(&profile->readings);
	collectives_cleanup(&profile->collectives);
	path_cleanup(&profile->path);
	histories_cleanup(&profile->histories);
	waits_cleanup(&profile->waits);
	tasks_cleanup(&profile->tasks);
	coverage_cleanup(&profile->coverage);
	quality_cleanup(&profile->quality);
	vec_free(&profile->properties);
	folding_cleanup(&profile->folding);
	dictionary_cleanup(&profile->dictionary);
}
