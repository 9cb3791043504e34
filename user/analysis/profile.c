#include "analysis/profile.h"

#include <errno.h>
#include <math.h>

#include "base/text.h"
#include "capture/format.h"

const char *status_name(enum status status)
{
	static const char *const names[] = { "exact", "estimated", "partial", "unavailable",
					     "off" };

	return names[status];
}

static struct source_quality *find_source(struct profile *profile, uint32_t name)
{
	const char *text = profile_string(profile, name);
	struct source_quality *source =
		table_get_bytes(&profile->sources, text, strlen(text), sizeof(*source));

	source->name = name;
	return source;
}

const struct source_quality *profile_source(const struct profile *profile, const char *name)
{
	static const struct source_quality absent = { .status = STATUS_UNAVAILABLE };

	return table_find_bytes(&profile->sources, name, strlen(name)) ?: &absent;
}

static void add_cost(struct profile *profile, const struct record *record)
{
	struct source_quality *source = find_source(profile, record->cost.source);

	source->overhead_ns += record->cost.overhead_ns;
	source->lost_events += record->cost.lost_events;
	profile->overhead_ns += record->cost.overhead_ns;
	profile->lost_events += record->cost.lost_events;
}

static void add_session_record(struct profile *profile, const struct record *record)
{
	switch (record->type) {
	case RECORD_SESSION:
		profile->id = record->session.id;
		profile->start_unix_ns = record->session.start_unix_ns;
		profile->command = record->session.command;
		break;
	case RECORD_PROPERTY:
		vec_push(&profile->properties, { record->property.section, record->property.kind,
						 record->property.key, record->property.value });
		if (strcmp(profile_string(profile, record->property.key), "step") == 0)
			profile->steps.wanted =
				profile->steps.wanted
					?: profile_string(profile, record->property.value);
		if (strcmp(profile_string(profile, record->property.key), "large_bytes") == 0)
			memory_set_large_bytes(
				&profile->memory,
				strtoull(profile_string(profile, record->property.value), NULL,
					 10));
		break;
	case RECORD_OP_FUNCTION:
		operators_add(&profile->operators, record);
		break;
	case RECORD_SOURCE:
		find_source(profile, record->source.name)->status =
			MIN(record->source.status, STATUS_OFF);
		find_source(profile, record->source.name)->reason = record->source.reason;
		break;
	case RECORD_COST:
		add_cost(profile, record);
		break;
	case RECORD_READING:
		readings_add(&profile->readings, record);
		break;
	case RECORD_TICK:
		profile->recorder_cpu_ns = record->tick.recorder_cpu_ns;
		profile->recorder_peak_bytes = record->tick.recorder_peak_bytes;
		break;
	case RECORD_END:
		profile->has_end = true;
		profile->duration_ns = record->time_ns;
		profile->has_exit_code = record->end.has_exit_code;
		profile->exit_code = record->end.exit_code;
		break;
	default:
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

static void add_process_record(struct profile *profile, const struct record *record,
			       uint32_t whole_stack)
{
	switch (record->type) {
	case RECORD_PROCESS:
	case RECORD_EXIT:
	case RECORD_THREAD:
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
		readings_add(&profile->readings, record);
		break;
	case RECORD_SAMPLE:
		cpu_profile_add(&profile->cpu, record);
		break;

	case RECORD_OP_TOTALS ... RECORD_OP_CAVEAT:
	case RECORD_OP_NODE ... RECORD_OP_SCALE:
		operators_add(&profile->operators, record);
		break;
	default:
		break;
	}
	memory_add(&profile->memory, record);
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

static void add_record(void *context, struct record *record)
{
	struct profile *profile = context;
	const char *kinds = format_fields(record->type), *stack = strchr(kinds, 'k');
	uint32_t whole_stack = stack ? record->fields[stack - kinds] : 0;

	if (stack && !profile->options.keeps_plumbing)
		record->fields[stack - kinds] =
			plumbing_fold(&profile->plumbing, &profile->dictionary, whole_stack);
	profile->events++;
	profile->duration_ns = MAX(profile->duration_ns, record->time_ns);
	if (!record->process)
		add_session_record(profile, record);
	else if (is_selected(profile, record))
		add_process_record(profile, record, whole_stack);
}

/* Before its first flush, a capture has none of the totals that the kernel keeps. */
static void mark_unflushed(struct profile *profile)
{
	uint32_t reason = dictionary_add_string(&profile->dictionary,
						"the capture ends before its first totals");

	table_for_each(struct source_quality, source, &profile->sources) {
		if (source->status < STATUS_UNAVAILABLE)
			*source =
				(struct source_quality){ source->name, STATUS_UNAVAILABLE, reason };
	}
}

static bool has_range(const struct profile *profile)
{
	return profile->options.from_ns || profile->options.to_ns;
}

void profile_begin(struct profile *profile, struct dictionary dictionary,
		   struct profile_options options)
{
	*profile = (struct profile){ options, dictionary, .steps.wanted = options.step,
				     .range = { options.from_ns, options.to_ns ?: UINT64_MAX,
						add_record } };
	memory_init(&profile->memory, &profile->dictionary);
	profile->waits.marker = (struct marker){ wait_kind_rules, &profile->dictionary };
}

void profile_add(void *context, struct record *record)
{
	struct profile *profile = context;

	if (!has_range(profile)) {
		add_record(profile, record);
		return;
	}
	if (!profile->has_begun && profile->options.from_ns &&
	    record->time_ns >= profile->options.from_ns) {
		profile->has_begun = true;
		tasks_forget_past(&profile->tasks);
	}
	range_pass(&profile->range, profile, record);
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

int profile_load_path(struct profile *profile, const char *path, struct profile_options options,
		      struct error *err)
{
	scoped(file) FILE *capture = fopen(path, "re");

	if (!capture)
		return error_set(err, -errno, "cannot read %s: %m; %s", path,
				 errno == EACCES
					 ? "it is private to the user who recorded it, so use sudo"
					 : "name a file that `opscope record` wrote");
	return profile_load(profile, capture, path, options, err);
}

/* The sources that have totals, which a range may have shared out. */
static void mark_shared_out(struct profile *profile)
{
	static const char *const names[] = { "sched",	 "ops",	 "io",	 "gpu",	     "cuda",
					     "counters", "rapl", "nvml", "pressure", "throttling" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct source_quality *source =
			table_find_bytes(&profile->sources, names[i], strlen(names[i]));

		if (source && source->status == STATUS_EXACT) {
			source->status = STATUS_ESTIMATED;
			source->reason =
				dictionary_add_string(&profile->dictionary, "shared out by time");
		}
	}
	profile->operators.is_shared_out = true;
}

static struct machine_peaks peaks_of(const struct profile *profile)
{
	return (struct machine_peaks){ profile_host_figure(profile, "core_peak_gflops_per_s"),
				       profile_host_figure(profile, "core_peak_gb_per_s"),
				       profile_host_figure(profile, "peak_gflops_per_s"),
				       profile_host_figure(profile, "peak_gb_per_s") };
}

int profile_finish(struct profile *profile, const char *name, struct error *err)
{
	const struct profile_options options = profile->options;

	if (!profile->id)
		return error_set(err, -EINVAL,
				 "%s %s before its recording begins; copy or record it again", name,
				 profile->is_damaged ? "is damaged" : "ends");
	if (options.from_ns && options.from_ns >= profile->range.capture_ns)
		return error_set(err, -EINVAL, "%s is only %s long; give an earlier --from", name,
				 figure_duration(profile->range.capture_ns).text);
	if (profile->range.has_shared_out)
		mark_shared_out(profile);
	if (!profile->recorder_peak_bytes && !profile->cpu.samples &&
	    !profile->memory.pools[POOL_HEAP].level.peak)
		mark_unflushed(profile);
	tasks_finish(&profile->tasks, profile->duration_ns);
	if ((options.pid || options.container) && !profile->tasks.processes.count)
		return error_set(err, -ESRCH, "%s has no such %s; `-f json` lists what it has",
				 name, options.pid ? "process" : "container");
	if (options.container && profile->tasks.containers.count > 1)
		return error_set(err, -EINVAL,
				 "'%s' begins the ids of several containers; give more of it",
				 options.container);
	waits_finish(&profile->waits, &profile->tasks, &profile->dictionary);
	cpu_profile_finish(&profile->cpu, &profile->dictionary);
	operators_finish(&profile->operators, &profile->dictionary);
	operator_samples_add(&profile->operators, &profile->outside, &profile->cpu,
			     &profile->dictionary);
	calls_finish(&profile->calls, &profile->operators, &profile->dictionary);
	steps_finish(&profile->steps);
	memory_finish(&profile->memory,
		      &(struct memory_inputs){ &profile->dictionary, &profile->operators,
					       &profile->tasks.resident, options.suppressions,
					       profile->duration_ns });
	timeline_finish(&profile->timeline);
	roofline_draw(&profile->roofline, peaks_of(profile), &profile->operators, &profile->tasks,
		      profile->cpu.spinning_ns);
	profile->findings = findings_of(profile);
	return 0;
}

void profile_cleanup(struct profile *profile)
{
	findings_cleanup(&profile->findings);
	vec_free(&profile->roofline.points);
	table_clear(&profile->range.spans);
	timeline_cleanup(&profile->timeline);
	memory_release(&profile->memory);
	steps_cleanup(&profile->steps);
	gauges_cleanup(&profile->gauges);
	vec_free(&profile->outside.functions);
	operators_cleanup(&profile->operators);
	cpu_profile_cleanup(&profile->cpu);
	calls_cleanup(&profile->calls);
	table_clear(&profile->readings.by_key);
	waits_cleanup(&profile->waits);
	tasks_cleanup(&profile->tasks);
	table_clear(&profile->sources);
	vec_free(&profile->properties);
	stack_memo_cleanup(&profile->plumbing);
	dictionary_cleanup(&profile->dictionary);
}

static const char *property_of(const struct profile *profile, enum property_section section,
			       const char *key)
{
	vec_for_each(property, &profile->properties) {
		if (property->section == section &&
		    strcmp(profile_string(profile, property->key), key) == 0)
			return profile_string(profile, property->value);
	}
	return "";
}

const char *profile_setting(const struct profile *profile, const char *key)
{
	return property_of(profile, PROPERTY_CONFIG, key);
}

double profile_host_figure(const struct profile *profile, const char *key)
{
	return strtod(property_of(profile, PROPERTY_HOST, key), NULL) ?: NAN;
}

double profile_sampling_accuracy(const struct profile *profile)
{
	double cpu_ns = (double)profile->tasks.state_ns[THREAD_RUNNING],
	       sampled_ns = (double)profile->cpu.sampled_ns;

	if (!profile_measured(profile, "cpu") || !profile_measured(profile, "sched") || !cpu_ns)
		return NAN;
	return MIN(sampled_ns / cpu_ns, 1);
}

double profile_rate_hz(const struct profile *profile)
{
	const struct cpu_profile *cpu = &profile->cpu;

	return cpu->sampled_ns ? (double)cpu->samples * NS_PER_S / (double)cpu->sampled_ns : NAN;
}

double profile_instructions_per_cycle(const struct profile *profile)
{
	return reading_per_ns(readings_named(&profile->readings, &profile->dictionary,
					     QUANTITY_COUNT, "instructions")) /
	       reading_per_ns(readings_named(&profile->readings, &profile->dictionary,
					     QUANTITY_COUNT, "cycles"));
}

double profile_gc_share(const struct profile *profile)
{
	uint64_t recorded_ns = 0;

	table_for_each(const bool, key, &profile->memory.collecting) {
		const struct process_summary *process = table_find(
			&profile->tasks.processes_by_id, (const uint64_t *)table_key(key));

		if (process)
			recorded_ns +=
				(process->end_ns ?: profile->duration_ns) - process->start_ns;
	}
	return (double)profile->memory.collections.pause_ns / (double)MAX(recorded_ns, 1);
}

const char *profile_fragmentation_excuse(const struct profile *profile)
{
	const struct footprints *footprints = &profile->memory.footprints;

	if (footprints->fragmented)
		return isnan(footprints_fragmentation(footprints))
			       ? "the allocator held less than 4 MiB"
			       : "";
	if (!footprints->rows.count)
		return "no process lived until its memory was looked at";
	return "the heap could not be surveyed from outside; launch the program with --heap exact";
}

/* With a GPU, llama_decode returns once it has queued the work. */
const char *profile_tokens_excuse(const struct profile *profile)
{
	double computing_ns = 0;

	vec_for_each(row, &profile->operators.rows) {
		const char *name = profile_string(profile, (*row)->name);

		if (strcmp(name, "ggml_graph_compute") == 0 || starts_with(name, "cblas_"))
			computing_ns +=
				(*row)->status == STATUS_PARTIAL ? INFINITY : (*row)->sums.total_ns;
	}
	return computing_ns * 4 < (double)profile->gauges.prompt.total_ns +
					  (double)profile->gauges.generation.total_ns
		       ? "little of the work was seen on the CPU, so a call's time may not be its "
			 "batch's"
		       : "";
}

/* Steps come from single calls, which the ring can lose where the totals do not. */
enum status profile_steps_status(const struct profile *profile)
{
	const struct operator_time *marker =
		table_find(&profile->operators.by_name, &profile->steps.marker.name);

	if (profile_source(profile, "ops")->lost_events ||
	    table_find(&profile->steps.moved, &profile->steps.marker.name) ||
	    (marker && marker->counted_calls > marker->timed_calls + 1 &&
	     marker->kind < OP_INSTANT))
		return STATUS_PARTIAL;
	return profile->steps.wanted ? STATUS_EXACT : STATUS_ESTIMATED;
}

enum status profile_wait_sites_status(const struct profile *profile)
{
	const struct source_quality *sched = profile_source(profile, "sched");

	if (sched->lost_events)
		return STATUS_PARTIAL;
	return MAX(sched->status, profile->waits.is_sampled ? STATUS_ESTIMATED : STATUS_EXACT);
}

/* They come from single changes of state, of which a thread may send only so many. */
enum status profile_wakers_status(const struct profile *profile)
{
	const struct source_quality *sched = profile_source(profile, "sched");

	return MAX(sched->status, strstr(profile_string(profile, sched->reason), "wakers")
					  ? STATUS_PARTIAL
					  : STATUS_EXACT);
}
