#include "record/arming.h"

#include "record/disarming.h"
#include "runtimes/runtime.h"
#include "sources/probes/probe_guard.h"

/* Attaching stalls forks on the whole host, so it is spared `ls`, or a fork about to exec. */
#define MIN_AGE_NS (100 * NS_PER_MS)

/* Until the kernel has rules, stacks are copied whole, and would overflow the ring meanwhile. */
static bool is_slow_to_read(const struct recorder *recorder, const struct image *image)
{
	return runtime_is_large(image) ||
	       (config_has_exact_pool(recorder->context.config) && image_dwarf_file(image));
}

void arming_offer(struct recorder *recorder, struct process *process, enum arming arming)
{
	if (process->is_stand_in || process->is_execing)
		return;
	process->has_new_code = false;
	process->is_armed |= arming != ARMING_MISSED;
	if (arming != ARMING_MISSED && probe_guard_examine(&recorder->services, process))
		disarming_for_hazards(recorder, process);
	vec_for_each(mapping, &process->space.mappings) {
		if (!mapping->image || mapping->offered)
			continue;
		recorder_tell(recorder, arm, process, mapping, arming);
		mapping->offered = true;
		if (arming == ARMING_IN_TIME && is_slow_to_read(recorder, mapping->image))
			code_library_read_ahead(&recorder->services.library, mapping->image);
	}
}

void arming_offer_new(struct recorder *recorder)
{
	const struct config *config = recorder->context.config;
	bool is_eager = config_has_exact_pool(config) || config->ops == MODE_EXACT ||
			config->ops == MODE_ALL || config->selectors.count;
	uint64_t time_ns = now_ns();

	table_for_each(struct process, process, &recorder->context.processes) {
		if (process->has_new_code && !process->is_stand_in &&
		    (is_eager || process->is_armed ||
		     time_ns - process->space_began_ns >= MIN_AGE_NS) &&
		    !hold_has_process(&recorder->hold, process->pid))
			arming_offer(recorder, process, ARMING_LATE);
	}
}

void arming_offer_held(struct recorder *recorder, const struct held_thread *held)
{
	struct process *process =
		table_find(&recorder->context.processes, &(pid_t){ (pid_t)held->request.pid });

	if (process && held->request.cause == HOLD_FOR_EXEC)
		arming_offer(recorder, process, held->is_loading ? ARMING_IN_TIME : ARMING_LATE);
}
