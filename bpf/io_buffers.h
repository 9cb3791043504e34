/* Tells of the buffers of reads and writes that may lie in a large block, as evidence of its use.
 */
#pragma once

#include "loop.h"
#include "scratch.h"

#define IOVEC_BYTES 16
#define MSGHDR_IOVECS 16 /* the offset of their address, which their count follows */

struct buffers {
	struct io_buffer_event event;
	struct large_span span;
	__u64 left_bytes; /* of those that the call moved */
	__u64 iovecs;
	__u64 count;
};

static __always_inline void send_buffer(struct buffers *buffers, __u64 address, __u64 size_bytes)
{
	buffers->event.address = address;
	buffers->event.size_bytes =
		size_bytes < buffers->left_bytes ? size_bytes : buffers->left_bytes;
	buffers->left_bytes -= buffers->event.size_bytes;
	if (size_bytes && address >= ~buffers->span.start_inverted && address < buffers->span.end)
		ring_send(&buffers->event.head, sizeof(buffers->event), RING_FOR_DETAIL);
}

LOOP_BODY(send_iovec, struct buffers **context)
{
	struct buffers *buffers = *context;
	__u64 iovec = buffers->iovecs + (__u64)*index * IOVEC_BYTES;

	send_buffer(buffers, read_word(iovec), read_word(iovec + sizeof(__u64)));
	return !buffers->left_bytes || *index + 1 >= buffers->count;
}

/* At the exit of a read or a write that has moved so many bytes. buffers must be in a map. */
static __always_inline void io_buffers_send(struct buffers *buffers, __u32 process,
					    __u64 moved_bytes, bool is_read)
{
	const struct large_span *span = bpf_map_lookup_elem(&shared_large_spans, &process);
	struct task_struct *task = bpf_get_current_task_btf();
	const struct registers *regs = user_registers(task);
	struct buffers *context = buffers;

	if (!span)
		return;
	*buffers = (struct buffers){ { { bpf_ktime_get_ns(), EVENT_IO_BUFFER },
				       .is_written = is_read },
				     *span,
				     moved_bytes,
				     syscall_argument_at_exit(regs, 1),
				     syscall_argument_at_exit(regs, 2) };
	if (!event_identify(&buffers->event.head, task))
		return;
	switch (syscall_number(regs)) {
	case __NR_read:
	case __NR_pread64:
	case __NR_recvfrom:
	case __NR_write:
	case __NR_pwrite64:
	case __NR_sendto:
		send_buffer(buffers, buffers->iovecs, moved_bytes);
		return;
	case __NR_recvmmsg:
	case __NR_sendmmsg:
		return;
	case __NR_recvmsg:
	case __NR_sendmsg:
		buffers->count = read_word(buffers->iovecs + MSGHDR_IOVECS + sizeof(__u64));
		buffers->iovecs = read_word(buffers->iovecs + MSGHDR_IOVECS);
		break;
	default:
		break;
	}
	loop_run(send_iovec, &context);
}
