/*
 * File and socket I/O. Hooks the entry and exit of every system call, and major faults. Keeps the
 * totals of reads, writes, syncs and faults by process and file, with each file's name, in `files`.
 * The recorder reads that map. It sends only EVENT_IO_BUFFER (see io_buffers.h).
 */
#include <linux/magic.h>

#include "hook.h"
#include "io_buffers.h"
#include "loop.h"
#include "scratch.h"

#include "io_maps.h"

#define MAX_PATH_PARTS 24
#define MAX_PART_BYTES 256
#define MESSAGE_BYTES 64 /* struct mmsghdr */
#define MESSAGE_LENGTH 56
#define UNKNOWN_FILE 1
#define MAX_TREE_DEPTH 40 /* of a red-black tree of a million mappings */

struct io_thread {
	__u64 start_ns; /* 0 outside of a call */
	__u64 process;
	__u64 fault_ns; /* how much of thread_notes.fault_ns has been counted */
	struct buffers buffers;
};

THREAD_MAP(threads, struct io_thread);
GROWING_MAP(files, struct file_key, struct file_stats, IO_MAX_FILES + MAX_TARGETS);

__s64 file_count;
__u64 resumed_ns; /* when the hooks last came on. An entry from before may be another call's */
struct file_stats empty_stats;

enum call_shape {
	NOT_IO,
	READS = IO_READ + 1,
	WRITES,
	SYNCS,
	COPIES,	    /* from its first argument to its third */
	SENDS_FILE, /* from its second to its first */
};

_Static_assert(WRITES == IO_WRITE + 1 && SYNCS == IO_SYNC + 1, "shape - 1 is the operation");

static __always_inline enum call_shape shape_of(__u64 number)
{
	switch (number) {
	case __NR_read:
	case __NR_pread64:
	case __NR_readv:
	case __NR_preadv:
	case __NR_preadv2:
	case __NR_recvfrom:
	case __NR_recvmsg:
	case __NR_recvmmsg:
		return READS;
	case __NR_write:
	case __NR_pwrite64:
	case __NR_writev:
	case __NR_pwritev:
	case __NR_pwritev2:
	case __NR_sendto:
	case __NR_sendmsg:
	case __NR_sendmmsg:
		return WRITES;
	case __NR_fsync:
	case __NR_fdatasync:
	case __NR_sync_file_range:
		return SYNCS;
	case __NR_splice:
	case __NR_copy_file_range:
		return COPIES;
	case __NR_sendfile:
		return SENDS_FILE;
	default:
		return NOT_IO;
	}
}

struct path_walk {
	struct scratch *scratch; /* holds the stats, and counts the bytes of its path */
	struct dentry *dentry;
	struct mount *mount;
};

/* The name is in scratch space, so there is room behind it for a part that does not fit. */
LOOP_BODY(add_part, struct path_walk *walk)
{
	struct file_name *name = &((struct file_stats *)walk->scratch->bytes)->name;
	struct dentry *dentry = walk->dentry, *parent = BPF_CORE_READ(dentry, d_parent);
	struct mount *mount = walk->mount;
	__u64 at = walk->scratch->used_bytes % IO_PATH_BYTES;
	long size_bytes;

	if (*index == MAX_PATH_PARTS)
		return 1;
	if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
		walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
		walk->mount = BPF_CORE_READ(mount, mnt_parent);
		return name->is_whole = walk->mount == mount;
	}
	size_bytes = bpf_probe_read_kernel_str(name->parts + at, MAX_PART_BYTES,
					       BPF_CORE_READ(dentry, d_name.name));
	if (size_bytes <= 0 || at + size_bytes >= IO_PATH_BYTES) {
		name->parts[at] = 0;
		return 1;
	}
	at = (at + size_bytes) % IO_PATH_BYTES;
	name->parts[at] = 0;
	walk->scratch->used_bytes = at;
	walk->dentry = parent;
	return parent == dentry;
}

static __always_inline void name_socket(struct file_name *name, struct file *file)
{
	struct socket *socket = BPF_CORE_READ(file, private_data);
	struct sock *sock = BPF_CORE_READ(socket, sk);
	struct sock_common *common = (void *)sock;

	name->socket.family = BPF_CORE_READ(common, skc_family);
	name->socket.protocol = BPF_CORE_READ(sock, sk_protocol);
	name->socket.local.port = BPF_CORE_READ(common, skc_num);
	name->socket.peer.port = __builtin_bswap16(BPF_CORE_READ(common, skc_dport));
	if (name->socket.family == FAMILY_IPV6 && bpf_core_field_exists(common->skc_v6_daddr)) {
		bpf_core_read(name->socket.local.address, 16, &common->skc_v6_rcv_saddr);
		bpf_core_read(name->socket.peer.address, 16, &common->skc_v6_daddr);
	} else {
		bpf_core_read(name->socket.local.address, 4, &common->skc_rcv_saddr);
		bpf_core_read(name->socket.peer.address, 4, &common->skc_daddr);
	}
}

static __noinline void add_file(const struct file_key *key, struct file *file)
{
	struct scratch *scratch = file_count < IO_MAX_FILES ? scratch_claim() : NULL;
	char *mount =
		(char *)BPF_CORE_READ(file, f_path.mnt) - bpf_core_field_offset(struct mount, mnt);
	struct path_walk walk = { scratch, BPF_CORE_READ(file, f_path.dentry), (void *)mount };
	struct file_stats *stats;

	if (!scratch)
		return;
	stats = (void *)scratch->bytes;
	scratch->used_bytes = 0;
	bpf_probe_read_kernel(stats, sizeof(*stats), &empty_stats);
	if (BPF_CORE_READ(file, f_inode, i_sb, s_magic) != ANON_INODE_FS_MAGIC)
		stats->name.type = BPF_CORE_READ(file, f_inode, i_mode) >> FILE_TYPE_SHIFT;
	if (stats->name.type == FILE_TYPE_SOCKET)
		name_socket(&stats->name, file);
	else
		loop_run(add_part, &walk);
	if (!bpf_map_update_elem(&files, key, stats, BPF_NOEXIST))
		__sync_fetch_and_add(&file_count, 1);
	scratch_release(scratch);
}

static __always_inline struct file_stats *stats_of(__u32 process, struct file *file)
{
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	struct file_key key = { BPF_CORE_READ(inode, i_ino), (__u64)BPF_CORE_READ(inode, i_sb),
				process, BPF_CORE_READ(inode, i_generation),
				BPF_CORE_READ(file, f_path.dentry, d_name.hash) };
	struct file_stats *stats = bpf_map_lookup_elem(&files, &key);

	if (stats)
		return stats;
	if ((__u64)file != UNKNOWN_FILE)
		add_file(&key, file);
	stats = bpf_map_lookup_elem(&files, &key);
	if (stats)
		return stats;
	key = (struct file_key){ .process = process };
	bpf_map_update_elem(&files, &key, &empty_stats, BPF_NOEXIST);
	return bpf_map_lookup_elem(&files, &key);
}

/* A global function is verified once, however many callers it has. */
__noinline int count_call(__u32 process, __u64 file, __u64 operation, __s64 result, __u64 lasted_ns)
{
	struct file_stats *stats = file ? stats_of(process, (void *)file) : NULL;
	struct io_totals *totals;

	if (!stats || operation >= IO_OPERATIONS) {
		if (file)
			atomic_add(&lost_events, 1);
		return 0;
	}
	totals = &stats->totals[operation];
	atomic_add(&totals->calls, 1);
	atomic_add(result < 0 ? &totals->errors : &totals->bytes, result < 0 ? 1 : result);
	atomic_add(&totals->total_ns, lasted_ns);
	atomic_raise(&totals->max_ns, lasted_ns);
	return 0;
}

struct messages {
	__u64 address;
	__u64 count;
	__s64 bytes;
};

LOOP_BODY(add_message, struct messages *messages)
{
	messages->bytes += (__u32)read_word(messages->address + (__u64)*index * MESSAGE_BYTES +
					    MESSAGE_LENGTH);
	return *index + 1 >= messages->count;
}

static __always_inline __s64 bytes_moved(const struct registers *regs, __s64 result)
{
	struct messages messages = { syscall_argument_at_exit(regs, 1), result };

	if (result <= 0 ||
	    (syscall_number(regs) != __NR_recvmmsg && syscall_number(regs) != __NR_sendmmsg))
		return result;
	loop_run(add_message, &messages);
	return messages.bytes;
}

/* Every system call of the host passes here, so the number is tested before anything else. */
HOOK("raw_tp/sys_enter", on_call, struct bpf_raw_tracepoint_args *, context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct io_thread *thread;
	struct event head;

	if (!shape_of(context->args[1]) || !active || !event_identify(&head, task) ||
	    !registers_are_native(user_registers(task)))
		return 0;
	thread = thread_storage(&threads, task);
	if (!thread) {
		atomic_add(&lost_events, 1);
		return 0;
	}
	thread->process = head.target.process;
	thread->start_ns = bpf_ktime_get_ns();
	return 0;
}

HOOK("raw_tp/sys_exit", on_return, struct bpf_raw_tracepoint_args *, context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct registers *regs = user_registers(task);
	enum call_shape shape = shape_of(syscall_number(regs));
	struct io_thread *thread =
		shape && active ? bpf_task_storage_get(&threads, task, NULL, 0) : NULL;
	__u64 first = syscall_argument_at_exit(regs, 0), second = syscall_argument_at_exit(regs, 1),
	      third = syscall_argument_at_exit(regs, 2), lasted_ns;
	__s64 result;

	if (!thread || thread->start_ns <= resumed_ns)
		return 0;
	lasted_ns = bpf_ktime_get_ns() - thread->start_ns;
	thread->start_ns = 0;
	result = bytes_moved(regs, (__s64)context->args[1]);
	count_call(thread->process, (__u64)file_of(task, shape == SENDS_FILE ? second : first),
		   shape >= COPIES ? IO_READ : shape - 1, result, lasted_ns);
	if (result > 0 && shape <= WRITES)
		io_buffers_send(&thread->buffers, thread->process, result, shape == READS);
	if (shape >= COPIES)
		count_call(thread->process,
			   (__u64)file_of(task, shape == SENDS_FILE ? first : third), IO_WRITE,
			   result, lasted_ns);
	return 0;
}

/* A fault's time is how long the scheduler's program saw it block. With no file, it was swap. */
static __always_inline int count_fault(const struct event *head, struct task_struct *task,
				       __u64 file)
{
	struct thread_notes *notes = thread_notes(task);
	struct io_thread *thread = thread_storage(&threads, task);

	if (!notes || !thread)
		return 0;
	count_call(head->target.process, file, IO_MAJOR_FAULT, 0,
		   notes->fault_ns - thread->fault_ns);
	thread->fault_ns = notes->fault_ns;
	return 0;
}

static long take_file(struct task_struct *task, struct vm_area_struct *area, __u64 *file)
{
	*file = (__u64)BPF_CORE_READ(area, vm_file);
	return 0;
}

SEC("perf_event")
int on_major_fault(struct perf_context *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct event head;
	__u64 file = 0;

	if (!active || !event_identify(&head, task))
		return 0;
	if (bpf_find_vma(task, context->address, take_file, &file, 0))
		file = UNKNOWN_FILE; /* another thread is changing the mappings */
	return count_fault(&head, task, file);
}

/* The faulting thread holds the mappings' lock, so the tree stays still. */
static __noinline __u64 file_in_tree(struct task_struct *task, __u64 address)
{
	struct mm_struct___tree *tree = (void *)task->mm;
	struct rb_node *node = BPF_CORE_READ(tree, mm_rb.rb_node);

	for (int i = 0; i < MAX_TREE_DEPTH && node; i++) {
		struct vm_area_struct___tree *area =
			(void *)node - bpf_core_field_offset(struct vm_area_struct___tree, vm_rb);

		if (address < BPF_CORE_READ(area, vm_start))
			node = BPF_CORE_READ(node, rb_left);
		else if (address >= BPF_CORE_READ(area, vm_end))
			node = BPF_CORE_READ(node, rb_right);
		else
			return (__u64)BPF_CORE_READ(area, vm_file);
	}
	return UNKNOWN_FILE;
}

/* For kernels without bpf_find_vma(), all of which keep their mappings in a red-black tree. */
SEC("perf_event")
int on_major_fault_by_tree(struct perf_context *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct event head;

	if (!active || !event_identify(&head, task))
		return 0;
	return count_fault(&head, task, file_in_tree(task, context->address));
}
