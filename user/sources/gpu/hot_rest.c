#include "sources/gpu/hot_rest.h"

#include "sources/probes/links.h"

void hot_rest_begin(struct hot_rest *rest, struct source *source, struct process *process)
{
	if (rest->since_ns)
		return;
	rest->since_ns = now_ns();
	links_pause(source, links_of(source, process, LINKS_HOT));
}

void hot_rest_write(struct hot_rest *rest, struct source *source, const struct process *process,
		    uint64_t time_ns)
{
	if (rest->since_ns)
		source_write_rest(source, process->id, MAX(rest->since_ns, rest->written_ns),
				  time_ns);
	rest->written_ns = time_ns;
}

/* Attaching takes long, and nothing counts meanwhile, so the rest lasts until it is done. */
uint64_t hot_rest_end(struct hot_rest *rest, struct source *source, struct process *process)
{
	bool is_attached = links_resume(source, process, LINKS_HOT);
	uint64_t time_ns = now_ns();

	hot_rest_write(rest, source, process, time_ns);
	rest->since_ns = 0;
	if (is_attached)
		return time_ns;
	hot_rest_begin(rest, source, process);
	return 0;
}
