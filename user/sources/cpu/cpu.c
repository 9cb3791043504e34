/* CPU samples, from a timer on every CPU. */

#include "sources/python/layers.h"
#include "stacks/interpreters/python_code.h"
#include "stacks/unwind/unwinder.h"

#include "cpu.skel.h"

/* -F auto moves to the next each time the CPU time doubles. None keeps step with a round period. */
static const uint32_t auto_rates_hz[] = { 3989, 1999, 997, 499, 251, 127, 99, 47, 23, 11 };
/* One thread takes in the samples of all CPUs, so with many of them the first rates are skipped. */
#define MAX_AUTO_HOST_RATE_HZ 128000
#define FIRST_RATE_CPU_NS (200 * NS_PER_MS) /* at the default budget, or a larger one */
/* It goes below this only while sampling takes more than its share of the budget. */
#define USUAL_LAST_RATE_HZ 99
#define BUDGET_SHARE 0.2
#define MAX_TASK_NAMES 1000

struct cpu_source {
	struct source base;
	struct cpu_bpf *bpf;
	uint32_t max_rate_hz;
	size_t stage;
	double share; /* of CPU time, that it costs at its current rate */
	uint64_t sampled_ns;
	uint64_t started_ns;
	struct table task_names; /* strings, by their text */
};

/* The kernel counts by the tick, and throttles a timer that comes close to its limit. */
static uint32_t kernel_max_rate_hz(void)
{
	uint64_t limit_hz = proc_number("", "/proc/sys/kernel/perf_event_max_sample_rate");

	return limit_hz ? MAX(limit_hz / 2, 1) : MAX_RATE_HZ;
}

static uint64_t current_period_ns(const struct cpu_source *cpu)
{
	return NS_PER_S / MIN(cpu->base.context->config->rate_hz ?: auto_rates_hz[cpu->stage],
			      cpu->max_rate_hz);
}

static int cpu_load(struct source *source, struct error *err)
{
	struct cpu_source *cpu = (void *)source;
	struct cpu_event timer = { { PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK,
				     .exclude_idle = true } };
	int result;

	source->event_ns = source->context->calibration.timer_ns;
	cpu->max_rate_hz = kernel_max_rate_hz();
	while (auto_rates_hz[cpu->stage] > USUAL_LAST_RATE_HZ &&
	       auto_rates_hz[cpu->stage] * sysconf(_SC_NPROCESSORS_ONLN) > MAX_AUTO_HOST_RATE_HZ)
		cpu->stage++;
	cpu->bpf = source_open_object(source, cpu);
	result = source_load_object(source, err);
	if (result)
		return result;
	cpu->bpf->bss->period_ns = current_period_ns(cpu);
	timer.attributes.sample_period = current_period_ns(cpu);
	result = cpu_events_add(&source->events, &timer, cpu->bpf->progs.on_timer, "start a timer",
				err);
	if (result)
		return result;
	source_caveat(source, CAVEAT_SAMPLED);
	if (source->context->config->rate_hz > cpu->max_rate_hz)
		source_caveat(source, CAVEAT_RATE_LIMITED, .number = cpu->max_rate_hz);
	return 0;
}

static void cpu_set_active(struct source *source, bool active, uint64_t time_ns)
{
	((struct cpu_source *)source)->started_ns = time_ns;
}

/* A server may name a task for each request. */
static uint32_t name_task(struct cpu_source *cpu, const struct task_name *task)
{
	scoped(memory) char *text = NULL;
	uint32_t *name;

	if (!task->size_bytes)
		return 0;
	text = python_text_decode(task->text, MIN(task->size_bytes, sizeof(task->text)),
				  task->character_bytes);
	if (table_count(&cpu->task_names) >= MAX_TASK_NAMES &&
	    !table_find_bytes(&cpu->task_names, text, strlen(text)))
		return source_string(&cpu->base, "[other]");
	name = table_get_bytes(&cpu->task_names, text, strlen(text), sizeof(*name));
	return *name = *name ?: source_string(&cpu->base, text);
}

static void cpu_consume(struct source *source, struct process *process, const struct event *event)
{
	const struct stack_event *sample = (const void *)event;
	uint32_t stack;

	if (event->type != EVENT_SAMPLE)
		return;
	((struct cpu_source *)source)->sampled_ns += sample->sample.weight_ns;
	stack = unwinder_stack(&process->space, sample);
	source_note_phase(source, process, stack);
	source_write(source, RECORD_SAMPLE, event->time_ns, process->id,
		     .sample = { .tid = event->tid,
				 .stack = stack,
				 .weight_ns = sample->sample.weight_ns,
				 .layer = layers_identify(source, process, &sample->modules),
				 .task = name_task((void *)source, &sample->sample.task) });
}

static bool is_time_to_slow(const struct cpu_source *cpu, uint64_t run_ns)
{
	double budget_percent = cpu->base.context->config->budget_percent;

	return cpu->stage + 1 < ARRAY_SIZE(auto_rates_hz) &&
	       (double)run_ns >= (double)(FIRST_RATE_CPU_NS << cpu->stage) *
					 MIN(budget_percent / DEFAULT_BUDGET_PERCENT, 1) &&
	       (auto_rates_hz[cpu->stage] > USUAL_LAST_RATE_HZ ||
		cpu->share > budget_percent / 100 * BUDGET_SHARE);
}

static void cpu_tick(struct source *source, uint64_t time_ns)
{
	struct cpu_source *cpu = (void *)source;
	struct tally tally = source_tally(source);
	uint64_t period_ns;
	/* The timers interrupt bystanders too, so an idle target must not keep them fast. */
	uint64_t run_ns = MAX(cpu->sampled_ns, (time_ns - cpu->started_ns) / 4);

	if (is_time_to_slow(cpu, run_ns))
		cpu->stage++;
	period_ns = current_period_ns(cpu);
	cpu->share = (double)tally.cost_ns / (double)MAX(tally.events, 1) / (double)period_ns;
	if (period_ns == cpu->bpf->bss->period_ns)
		return;
	cpu_events_set_period(&source->events, period_ns);
	cpu->bpf->bss->period_ns = period_ns;
}

/* The first, fast rates are not charged, or operators would lose their probes at the start. */
static double cpu_cost_share(const struct source *source)
{
	const struct cpu_source *cpu = (const void *)source;

	if (source->context->config->rate_hz)
		return cpu->share;
	return cpu->share * MIN((double)USUAL_LAST_RATE_HZ / auto_rates_hz[cpu->stage], 1);
}

static void cpu_flush(struct source *source, uint64_t time_ns)
{
	const struct cpu_bpf__bss *counts = ((struct cpu_source *)source)->bpf->bss;

	source_write_cost(source, time_ns, source_tally(source).cost_ns, counts->lost_events);
	if (counts->lost_events)
		source_caveat(source, CAVEAT_LOST_CPU_SAMPLES);
}

static void cpu_destroy(struct source *source)
{
	table_clear(&((struct cpu_source *)source)->task_names);
}

const struct source_ops cpu_ops = {
	.purpose = "CPU samples, with user and kernel stacks",
	.size_bytes = sizeof(struct cpu_source),
	.load = cpu_load,
	.set_active = cpu_set_active,
	.consume = cpu_consume,
	.tick = cpu_tick,
	.fixed_cost_share = cpu_cost_share,
	.flush = cpu_flush,
	.destroy = cpu_destroy,
};
