#include "sources/gpu/hooks.h"

#include <bpf/bpf.h>

#include "sources/python/layers.h"
#include "stacks/unwind/unwinder.h"

#include "gpu_hooks.skel.h"

bool hooks_load(struct source *source)
{
	if (source->object || source->status >= STATUS_UNAVAILABLE)
		return source->status < STATUS_UNAVAILABLE;
	source->uprobe_program =
		((struct gpu_hooks_bpf *)source_open_object(source, gpu_hooks))->progs.on_site;
	return source_load_object_late(source);
}

uint64_t hooks_cookie(struct source *source, enum hook_kind kind, const struct site_layout *layout)
{
	union hook_cookie cookie = { .bits = 0 };

	cookie.kind = kind;
	cookie.layout = site_layout_id(source, layout);
	return cookie.bits;
}

struct hook_place hooks_place(struct source *source, struct process *process,
			      const struct hook_event *event)
{
	const struct stack_event *whole = (const void *)event;

	if (event->head.size_bytes < sizeof(*whole))
		return (struct hook_place){};
	return (struct hook_place){ unwinder_stack(&process->space, whole),
				    layers_identify(source, process, &whole->modules) };
}

static const struct gpu_hooks_bpf *loaded(const struct source *source)
{
	return source->status < STATUS_UNAVAILABLE ? source->object : NULL;
}

struct hook_counts hooks_counts(const struct source *source)
{
	const struct gpu_hooks_bpf *bpf = loaded(source);

	if (!bpf)
		return (struct hook_counts){};
	return (struct hook_counts){ source_tally(source).cost_ns, bpf->bss->lost_events,
				     bpf->bss->lost_stacks };
}

uint64_t hooks_process_cost_ns(struct source *source, const struct process *process)
{
	const struct gpu_hooks_bpf *bpf = loaded(source);
	uint64_t cost_ns = 0;

	if (bpf)
		bpf_map_lookup_elem(bpf_map__fd(bpf->maps.governed_ns), &process->id, &cost_ns);
	return cost_ns;
}
