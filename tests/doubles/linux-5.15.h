/*
 * Stands in for what BPF gained between Linux 5.10 and 5.15, so that our programs can meet the
 * verifier of 5.10. Each gives the verifier a value of the kind that the real thing gives.
 */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define MAX_STORAGE_BYTES 16384
#define SAVED_REGISTERS 21

/*
 * No helper of 5.10 returns a task that the verifier knows the type of. But a program may follow
 * the fields of a map, and these lead from a map of sockets to a task. It is NULL, so its fields
 * read as 0.
 */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct worker {
	struct task_struct *task;
};
struct workqueue_struct {
	struct worker *rescuer;
};
struct delayed_work {
	struct workqueue_struct *wq;
};
struct netpoll_info {
	struct delayed_work tx_work;
};
struct net_device {
	struct netpoll_info *npinfo;
};
struct bpf_prog_offload {
	struct net_device *netdev;
};
struct bpf_prog_aux {
	struct bpf_prog_offload *offload;
};
struct bpf_prog {
	struct bpf_prog_aux *aux;
};
struct sk_psock_progs {
	struct bpf_prog *msg_parser;
};
struct bpf_stab {
	struct sk_psock_progs progs;
};
#pragma clang attribute pop

struct {
	__uint(type, BPF_MAP_TYPE_SOCKMAP);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} stand_in_sockets SEC(".maps");

__u64 stand_in_registers[SAVED_REGISTERS];
__u32 stand_in_index;
__u32 stand_in_key;
char stand_in_zeros[MAX_STORAGE_BYTES];

#define bpf_get_current_task_btf()              \
	(((struct bpf_stab *)&stand_in_sockets) \
		 ->progs.msg_parser->aux->offload->netdev->npinfo->tx_work.wq->rescuer->task)
#define bpf_task_pt_regs(task) stand_in_registers
#define bpf_get_attach_cookie(context) bpf_ktime_get_ns()

/* The verifier of 5.15 follows a loop's body once, as a call, and knows nothing of its index. */
#define bpf_for_each_map_elem(map, body, context, flags)   \
	({                                                 \
		body(map, &stand_in_index, NULL, context); \
		(long)bpf_ktime_get_ns();                  \
	})

/* Whoever loads the object turns each map of task storage into a hash map. */
#define bpf_task_storage_get(map, task, value, flags)                                         \
	({                                                                                    \
		stand_in_key = (task)->pid;                                                   \
		if (flags)                                                                    \
			bpf_map_update_elem(map, &stand_in_key, stand_in_zeros, BPF_NOEXIST); \
		bpf_map_lookup_elem(map, &stand_in_key);                                      \
	})

/* For linux-5.15.sed. */
#define STAND_IN_ESCAPE(pointer) ({ asm volatile("" : : "r"(pointer) : "memory"); })
#define STAND_IN_MEMORY(name, contents)               \
	struct {                                      \
		__uint(type, BPF_MAP_TYPE_ARRAY);     \
		__uint(max_entries, 1);               \
		__uint(key_size, sizeof(__u32));      \
		__uint(value_size, sizeof(contents)); \
	} name SEC(".maps")

#define STAND_IN_EXCHANGE(address, new_value)                 \
	({                                                    \
		volatile typeof(*(address)) *place = address; \
		typeof(*(address)) fetched = *place;          \
		*place = new_value;                           \
		fetched;                                      \
	})

/* NOLINTBEGIN(bugprone-reserved-identifier): the compiler's own names are what is replaced */
#define __sync_fetch_and_add(address, amount) STAND_IN_EXCHANGE(address, fetched + (amount))
#define __sync_lock_test_and_set(address, value) STAND_IN_EXCHANGE(address, value)
#define __sync_val_compare_and_swap(address, expected, value) STAND_IN_EXCHANGE(address, value)
/* NOLINTEND(bugprone-reserved-identifier) */
