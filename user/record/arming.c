#include "record/arming.h"

#include "frameworks/framework.h"
#include "stacks/symbols.h"

/* Attaching stalls forks on the whole host, which is not worth it for `ls` or a fork about to exec.
 */
#define MIN_AGE_NS (100 * NS_PER_MS)

/* Until the kernel has rules, stacks are copied whole, and would overflow the ring meanwhile. */
static bool is_slow_to_read(const struct recorder *recorder, const struct image *image)
{
	return framework_is_large(image) ||
	       (config_has_exact_pool(recorder->context.config) && image_dwarf_file(image));
}

void arming_offer(struct recorder *recorder, struct process *process, enum arming arming)
{
	if (process->is_stand_in || process->is_execing)
		return;
	process->has_new_code = false;
	process->is_armed |= arming != ARMING_MISSED;
	vec_for_each(mapping, &process->space.mappings) {
		if (!mapping->image || mapping->offered)
			continue;
		recorder_tell(recorder, arm, process, mapping, arming);
		mapping->offered = true;
		if (arming == ARMING_IN_TIME && is_slow_to_read(recorder, mapping->image))
			code_library_read_ahead(&recorder->context.library, mapping->image);
	}
}

static bool will_be_held(const struct recorder *recorder, const struct process *process)
{
	enum hold_state state = recorder->hold.state;

	return process->pid == recorder->hold.pid &&
	       (state == HOLD_LOADING ||
		(state == HOLD_WATCHING && process->space.id != recorder->held_space));
}

void arming_offer_new(struct recorder *recorder)
{
	const struct config *config = recorder->context.config;
	bool is_eager = config_has_exact_pool(config) || config->ops == MODE_EXACT ||
			config->ops == MODE_ALL || config->selectors.count;
	uint64_t time_ns = now_ns();

	table_for_each(struct process, process, &recorder->context.processes) {
		if (process->has_new_code && !will_be_held(recorder, process) &&
		    (is_eager || process->is_armed ||
		     time_ns - process->space_began_ns >= MIN_AGE_NS))
			arming_offer(recorder, process, ARMING_LATE);
	}
}

struct habits {
	bool may_exec;
	bool needs_ptrace; /* a sanitizer traces its own threads to look for leaks */
};

static void note_habit(void *context, const struct symbol *symbol)
{
	struct habits *habits = context;

	habits->may_exec |=
		starts_with(symbol->name, "exec") || starts_with(symbol->name, "fexecve");
	habits->needs_ptrace |= strcmp(symbol->name, "__asan_init") == 0 ||
				starts_with(symbol->name, "__lsan_") ||
				strcmp(symbol->name, "ptrace") == 0;
}

/* While it is traced, signals that a program ignores can interrupt its system calls. */
static bool is_worth_watching(struct recorder *recorder, const struct process *process)
{
	scoped(memory) char *path = string_printf("/proc/%d/exe", process->pid);
	const struct image *program = image_of_path(&recorder->context.library.images, path);
	struct habits habits = { .may_exec = program && !program->has_interpreter };

	if (program)
		symbols_each(program, &program->exported, note_habit, &habits);
	return habits.may_exec && !habits.needs_ptrace;
}

bool arming_offer_held(struct recorder *recorder)
{
	struct process *process = table_find(&recorder->context.processes, &recorder->hold.pid);

	if (!process)
		return false;
	arming_offer(recorder, process, ARMING_IN_TIME);
	if (recorder->held_space == process->space.id)
		return recorder->hold.may_exec;
	recorder->held_space = process->space.id;
	return is_worth_watching(recorder, process);
}
