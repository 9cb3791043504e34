/*
 * PyTorch's collectives. Each hit sends EVENT_COLLECTIVE, and the recorder pairs entries with
 * exits. A job makes too few of these calls for sums in the kernel to be worth having, and each is
 * needed to match the ranks.
 */
#include "collective_maps.h"
#include "loop.h"
#include "recipes.h"
#include "site.h"

GROWING_MAP(offsets, __u32, struct collective_offsets, MAX_ARMED_PROCESSES); /* by process */

const volatile __u8 type_bytes[TENSOR_TYPES] = {};
/* A sum begins as this, which the verifier does not take for a constant: see loop.h. */
__u64 zero;

struct tensor_sum {
	__u64 items;
	__u64 count;
	__u64 bytes;
	__u64 sized; /* how many of them have been added */
	struct collective_offsets offsets;
};

/* A sparse tensor has no storage, and sends less than its sizes say. */
LOOP_BODY(add_tensor, struct tensor_sum *sum)
{
	__u64 impl, fields, type;

	if (*index >= sum->count)
		return 1;
	impl = read_word(sum->items + *index * 8ULL);
	fields = impl + sum->offsets.tensor_dimensions;
	type = (__u16)read_word(fields + __builtin_offsetof(struct torch_tensor_impl, type));
	barrier_var(type);
	if (type >= TENSOR_TYPES || !type_bytes[type] ||
	    !read_word(impl + sum->offsets.tensor_storage))
		return 1;
	sum->bytes += type_bytes[type] *
		      read_word(fields + __builtin_offsetof(struct torch_tensor_impl, elements));
	sum->sized++;
	return 0;
}

static __always_inline __u64 argument_of(const struct registers *regs,
					 const struct site_layout *site, __u64 index)
{
	barrier_var(index);
	return index < ARGUMENT_REGISTERS ? site_value(regs, &site->entry.values[index]) : 0;
}

static __always_inline __u64 input_bytes(const struct registers *regs,
					 const struct site_layout *site,
					 union collective_cookie cookie,
					 const struct collective_offsets *known)
{
	__u64 value = argument_of(regs, site, cookie.argument);
	struct tensor_sum sum = { value, 1, zero, zero, *known };

	if (cookie.input == INPUT_NONE)
		return 0;
	if (cookie.input == INPUT_UNKNOWN || !known->tensor_dimensions)
		return UNKNOWN_BYTES;
	if (cookie.input == INPUT_VECTORS_AT) {
		if (read_word(value + 8) - read_word(value) != 3 * 8)
			return UNKNOWN_BYTES;
		value = read_word(value);
	}
	if (cookie.input == INPUT_ARRAY) {
		sum.count = argument_of(regs, site, cookie.argument + 1);
	} else if (cookie.input != INPUT_TENSOR) {
		sum.items = read_word(value);
		sum.count = read_word(value + 8);
		if (cookie.input != INPUT_ARRAY_AT)
			sum.count = (sum.count - sum.items) / 8;
	}
	loop_run(add_tensor, &sum);
	return sum.sized == sum.count ? sum.bytes : UNKNOWN_BYTES;
}

static __always_inline void read_backend(struct collective_event *event,
					 const struct collective_offsets *known)
{
	__u64 backend = event->object;

	event->class_name = class_name_of(backend);
	event->gloo_tag = read_word(backend + known->gloo_tag);
	if (known->rank) {
		event->rank = (int)read_word(backend + known->rank);
		event->size = (int)read_word(backend + known->rank + 4);
	}
	if (known->group_name)
		bpf_probe_read_user_str(event->group_name, sizeof(event->group_name),
					(void *)read_word(backend + known->group_name));
}

static __always_inline void send(struct collective_event *event, const struct site_layout *site)
{
	event->losses = lost_events;
	event->cost_ns = bpf_ktime_get_ns() - event->head.time_ns + site_trap_ns(site);
	tally_add(cost_ns, event->cost_ns);
	if (event->role == ROLE_FINDS_BACKEND)
		ring_send_or_count(&event->head, sizeof(*event), RING_FOR_TOTALS);
	else
		ring_send_or_count(&event->head, __builtin_offsetof(struct collective_event, rank),
				   RING_FOR_TOTALS);
}

SEC("uprobe")
int on_site(struct registers *regs)
{
	union collective_cookie cookie = { .bits = 0 };
	bool is_ours = site_cookie(regs, &cookie.bits);
	const struct site_layout *site = site_layout(cookie.layout);
	struct collective_event event = { .head.type = EVENT_COLLECTIVE };
	const struct collective_offsets *known;

	if (!active || !is_ours || !site ||
	    !event_identify(&event.head, bpf_get_current_task_btf()))
		return 0;
	known = bpf_map_lookup_elem(&offsets, &event.head.target.process);
	if (!known)
		return 0;
	event.head.time_ns = bpf_ktime_get_ns();
	event.function = cookie.function;
	event.role = cookie.role;
	if (site->roles & SITE_ENTRY && cookie.role != ROLE_FINDS_BACKEND) {
		event.frame = site_entry_frame(site, regs);
		event.object = site_value(regs, &site->entry.values[0]);
		if (cookie.role == ROLE_CALLS)
			event.bytes = input_bytes(regs, site, cookie, known);
		send(&event, site);
	}
	if (!site_exits(site, regs))
		return 0;
	/* The result is in memory. A tuple has its last member first, and that is the Work. */
	event.object = read_word(site_value(regs, &site->exit.values[0]));
	event.is_exit = true;
	if (cookie.role == ROLE_FINDS_BACKEND)
		read_backend(&event, known);
	send(&event, site);
	return 0;
}
