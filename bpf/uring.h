/*
 * What a wait in io_uring is for. The kernel calls any such wait I/O wait, whatever the requests
 * are. So the requests that are in flight on each ring are counted here, by their reason.
 */
#pragma once

#include "file_reason.h"
#include "hook.h"

#define MAX_RINGS 1024
#define MAX_REQUESTS 16384

/* From <linux/io_uring.h>, whose structs would clash with those of kernel.h. */
#define IOSQE_FIXED_FILE 0x1
#define IOSQE_CQE_SKIP_SUCCESS 0x40
#define IORING_ENTER_REGISTERED_RING 0x10
#define REGISTERED_RINGS 16
#define FILE_POINTER_FLAGS 7 /* the kernel keeps these in a registered file's address */

enum uring_opcode {
	OP_READV = 1,
	OP_WRITEV = 2,
	OP_FSYNC = 3,
	OP_READ_FIXED = 4,
	OP_WRITE_FIXED = 5,
	OP_POLL_ADD = 6,
	OP_SYNC_FILE_RANGE = 8,
	OP_SENDMSG = 9,
	OP_RECVMSG = 10,
	OP_TIMEOUT = 11,
	OP_ACCEPT = 13,
	OP_CONNECT = 16,
	OP_FALLOCATE = 17,
	OP_READ = 22,
	OP_WRITE = 23,
	OP_SEND = 26,
	OP_RECV = 27,
	OP_SEND_ZC = 47,
	OP_SENDMSG_ZC = 48,
	OP_READ_MULTISHOT = 49,
	OP_WAITID = 50,
	OP_FUTEX_WAIT = 51,
	OP_FUTEX_WAITV = 53,
	OP_RECV_ZC = 58,
	OP_READV_FIXED = 60,
	OP_WRITEV_FIXED = 61,
};

struct uring_requests {
	__s64 in_flight[WAIT_REASONS];
};

struct uring_request {
	__u64 ring;
	__u64 reason;
};

/* By the address of a struct io_ring_ctx. */
LRU_MAP(urings, __u64, struct uring_requests, MAX_RINGS);
/* By the address of a struct io_kiocb. */
GROWING_MAP(uring_requests, __u64, struct uring_request, MAX_REQUESTS);

static __always_inline struct file *registered_file(struct io_ring_ctx *ring, __u32 index)
{
	struct io_ring_ctx___flat *flat = (void *)ring;
	struct io_rsrc_node *node;

	if (bpf_core_field_exists(flat->file_table.files))
		return (void *)(read_kernel_word(BPF_CORE_READ(flat, file_table.files) + index) &
				~FILE_POINTER_FLAGS);
	if (!bpf_core_field_exists(ring->file_table.data.nodes) ||
	    index >= BPF_CORE_READ(ring, file_table.data.nr))
		return NULL;
	node = (void *)read_kernel_word(BPF_CORE_READ(ring, file_table.data.nodes) + index);
	return (void *)(BPF_CORE_READ(node, file_ptr) & ~FILE_POINTER_FLAGS);
}

/* The field has grown from 32 bits to 64. Its low 8 are the IOSQE flags that the program gave. */
static __always_inline __u8 request_flags(struct io_kiocb *request)
{
	return BPF_CORE_READ_BITFIELD_PROBED(request, flags);
}

/* The kernel has yet to look up the request's file. */
static __always_inline struct file *file_of_request(struct io_kiocb *request)
{
	__u32 fd = BPF_CORE_READ(request, cqe.fd);

	return request_flags(request) & IOSQE_FIXED_FILE
		       ? registered_file(BPF_CORE_READ(request, ctx), fd)
		       : file_of(bpf_get_current_task_btf(), fd);
}

static __always_inline enum wait_reason reason_of_request(struct io_kiocb *request)
{
	switch (BPF_CORE_READ(request, opcode)) {
	case OP_READ:
	case OP_READV:
	case OP_READ_FIXED:
	case OP_READV_FIXED:
	case OP_READ_MULTISHOT:
	case OP_WRITE:
	case OP_WRITEV:
	case OP_WRITE_FIXED:
	case OP_WRITEV_FIXED:
	case OP_POLL_ADD:
		return reason_of_file(file_of_request(request));
	case OP_FSYNC:
	case OP_SYNC_FILE_RANGE:
	case OP_FALLOCATE:
		return WAIT_DISK;
	case OP_ACCEPT:
	case OP_CONNECT:
	case OP_SEND:
	case OP_SENDMSG:
	case OP_SEND_ZC:
	case OP_SENDMSG_ZC:
	case OP_RECV:
	case OP_RECVMSG:
	case OP_RECV_ZC:
		return WAIT_NETWORK;
	case OP_TIMEOUT:
		return WAIT_SLEEP;
	case OP_WAITID:
		return WAIT_CHILD;
	case OP_FUTEX_WAIT:
	case OP_FUTEX_WAITV:
		return WAIT_LOCK;
	default:
		return WAIT_OTHER;
	}
}

static __always_inline void count_request(const struct uring_request *request, __s64 change)
{
	struct uring_requests *requests = bpf_map_lookup_elem(&urings, &request->ring);
	__u64 reason = request->reason;

	barrier_var(reason);
	if (requests && reason < WAIT_REASONS)
		__sync_fetch_and_add(&requests->in_flight[reason], change);
}

/* Returns whether it was being counted. */
static __noinline bool retire_request(__u64 address)
{
	const struct uring_request *request = bpf_map_lookup_elem(&uring_requests, &address);

	if (!request)
		return false;
	count_request(request, -1);
	bpf_map_delete_elem(&uring_requests, &address);
	return true;
}

/* A request that asks for no completion is left out, as nothing would tell us of its end. */
static __noinline void begin_request(struct io_kiocb *request)
{
	struct uring_request begun = { (__u64)BPF_CORE_READ(request, ctx),
				       reason_of_request(request) };

	if (request_flags(request) & IOSQE_CQE_SKIP_SUCCESS)
		return;
	if (!bpf_map_lookup_elem(&urings, &begun.ring))
		bpf_map_update_elem(&urings, &begun.ring, &(struct uring_requests){}, BPF_NOEXIST);
	if (bpf_map_update_elem(&uring_requests, &request, &begun, BPF_NOEXIST) == 0)
		count_request(&begun, 1);
}

static __always_inline int submit_request(struct io_kiocb *request)
{
	struct event head = {};

	if (!event_identify(&head, bpf_get_current_task_btf()))
		return 0;
	/* The kernel reuses requests. This one's last completion may have overflowed its ring. */
	retire_request((__u64)request);
	/* One that is linked to another begins when that completes. */
	if (!BPF_CORE_READ(request, ctx, submit_state.link.head))
		begin_request(request);
	return 0;
}

HOOK("tp_btf/io_uring_submit_req", on_submit, __u64 *, args)
{
	return submit_request((void *)args[0]);
}

/* The tracepoint's older name. This is loaded only where the request is its first argument. */
HOOK("tp_btf/io_uring_submit_sqe", on_submit_sqe, __u64 *, args)
{
	return submit_request((void *)args[0]);
}

/* A request that completes many times is named here only the last time. */
HOOK("tp_btf/io_uring_complete", on_complete, __u64 *, args)
{
	struct io_kiocb *request = (void *)args[1], *linked;

	if (!retire_request((__u64)request))
		return 0;
	linked = BPF_CORE_READ(request, link);
	if (linked)
		begin_request(linked);
	return 0;
}

static __always_inline __u64 ring_of_call(struct task_struct *task, const struct registers *regs)
{
	struct io_uring_task *context = BPF_CORE_READ(task, io_uring);
	__u32 fd = syscall_argument(regs, 0);
	struct file *file;

	if (syscall_argument(regs, 3) & IORING_ENTER_REGISTERED_RING)
		file = (void *)read_kernel_word(
			(char *)context +
			bpf_core_field_offset(struct io_uring_task, registered_rings) +
			fd % REGISTERED_RINGS * sizeof(__u64));
	else
		file = file_of(task, fd);
	return (__u64)BPF_CORE_READ(file, private_data);
}

/*
 * For the current task, which is blocking in io_uring_enter. A disk answers soon, so it is what
 * ends the wait, unless the call wants more completions than the disk owes. A timeout is only a
 * limit on a wait for anything else.
 */
static __noinline enum wait_reason reason_of_uring(struct task_struct *task)
{
	static const __u8 by_rank[] = { WAIT_GPU,   WAIT_NETWORK, WAIT_PIPE, WAIT_LOCK,
					WAIT_CHILD, WAIT_OTHER,	  WAIT_SLEEP };
	const struct registers *regs = user_registers(task);
	const struct uring_requests *requests;
	__u32 wanted = syscall_argument(regs, 2);

	/* Before Linux 5.18 the requests are not counted either. */
	if (!bpf_core_field_exists(struct io_uring_task, registered_rings))
		return WAIT_OTHER;
	requests = bpf_map_lookup_elem(&urings, &(__u64){ ring_of_call(task, regs) });
	if (!requests)
		return WAIT_OTHER;
	if (requests->in_flight[WAIT_DISK] > 0 && requests->in_flight[WAIT_DISK] >= wanted)
		return WAIT_DISK;
#pragma unroll
	for (__u32 i = 0; i < sizeof(by_rank); i++) {
		if (requests->in_flight[by_rank[i]] > 0)
			return by_rank[i];
	}
	return requests->in_flight[WAIT_DISK] > 0 ? WAIT_DISK : WAIT_OTHER;
}
