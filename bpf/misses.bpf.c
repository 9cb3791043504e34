/* Hooks the CPU's sampling of loads, keeps nothing, and sends EVENT_LOAD for each of a target. */
#include "shared.h"

SEC("perf_event")
int on_load(struct perf_context *context)
{
	struct load_event event = { .head.type = EVENT_LOAD, .address = context->address };

	if (!active || !event_identify(&event.head, bpf_get_current_task_btf()))
		return 0;
	event.head.time_ns = bpf_ktime_get_ns();
	event.data_source =
		BPF_CORE_READ((struct bpf_perf_event_data_kern *)context, data, data_src.val);
	ring_send_or_count(&event.head, sizeof(event), RING_FOR_DETAIL);
	tally_add(cost_ns, bpf_ktime_get_ns() - event.head.time_ns);
	return 0;
}
