#include "sources/rota.h"

/* So a job takes 2% of a CPU, once it has had this much at once. */
#define REST_RATIO 50
#define BURST_NS (100 * NS_PER_MS)

struct process *rota_begin(struct rota *rota, const struct source_context *context,
			   bool (*wants)(const struct process *process))
{
	struct process *next = NULL;

	rota->began_ns = now_ns();
	if (rota->next_ns > rota->began_ns + BURST_NS * REST_RATIO)
		return NULL;
	/* The least id after the last, or else the least of all. */
	table_for_each(struct process, process, &context->processes) {
		if (!process->is_stand_in && !process->is_execing && (!wants || wants(process)) &&
		    (!next || process->id - rota->last_id - 1 < next->id - rota->last_id - 1))
			next = process;
	}
	if (next)
		rota->last_id = next->id;
	return next;
}

void rota_end(struct rota *rota)
{
	rota->next_ns =
		MAX(rota->next_ns, rota->began_ns) + (now_ns() - rota->began_ns) * REST_RATIO;
}
