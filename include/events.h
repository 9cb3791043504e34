/*
 * What the BPF programs send through the ring, and the maps that every source shares.
 *
 * Times are CLOCK_MONOTONIC. Pids and tids are those of the recorder's pid namespace.
 */
#pragma once

#include "goroutine.h"
#include "gpu_driver.h"
#include "python.h"
#include "sites.h"
#include "unwind.h"

#define MAX_TARGETS 16384
#define MAX_ARMED_PROCESSES 4096
#define COMMAND_BYTES 4096
#define NAME_BYTES 16

/* Ids below this are given out by the recorder, the rest by the kernel side. */
#define FIRST_KERNEL_ID (1 << 24)

#define SCRATCH_SLOTS_PER_CPU 2
#define SCRATCH_TRIES 8

/* Constants that the recorder sets in every object before loading it. */
struct host_facts {
	__u32 pid_namespace; /* the inode of the recorder's, or 0 if that is the initial one */
	__u32 page_bytes;
	__u32 ring_bytes;
	__u32 scratch_slots;
	__u32 has_uprobe_multi;
	__u32 recorder_pid;
	__u32 hook_ns; /* what it takes the kernel to run an empty program at a tracepoint */
	struct probe_costs costs;
	struct gpu_majors gpu_majors;
};

/* What one source's programs have done on one CPU. No two CPUs write to the same. */
struct tally {
	__u64 cost_ns;	     /* to the targets */
	__u64 bystanders_ns; /* to other programs */
	__u64 events;	     /* whose cost the recorder knows, and the programs cannot time */
	/* For bpf/hook.h. */
	__u64 untimed_runs;
	__u64 run_began_ns;
};

/* A followed process, by pid. Unlike a pid, neither id is ever used again. */
struct target {
	__u32 process; /* stays the same across exec */
	__u32 space;   /* the address space: new with each exec */
};

/* The calls of dlopen that an address space is in. */
struct loading {
	__s64 depth;
	__u64 began_ns; /* of the outermost call */
};

/* An innermost frame can be at any instruction, so rules are also kept for ranges in blocks. */
#define RULE_BLOCK_BYTES 256
#define RULE_BLOCK_OF(pc) ((pc) / RULE_BLOCK_BYTES | 1ULL << 63)

struct shared_rule {
	union {
		struct unwind_rule rule;
		struct go_layout go_layout; /* under GO_LAYOUT_PC */
	};
	__u8 first; /* the rule holds from this byte of its block to the last */
	__u8 last;
};

struct rule_key {
	__u64 pc;
	__u64 space;
};

enum event_type {
	EVENT_FORK,
	EVENT_EXEC,
	EVENT_EXIT,
	EVENT_SAMPLE,
	EVENT_ALLOC,
	EVENT_FREE,
	EVENT_SPAN,
	EVENT_STATE,
	EVENT_PYTHON_CODE,
	EVENT_TOUCH,
	EVENT_RELEASE,
	EVENT_LOAD,
	EVENT_COLLECTION,
	EVENT_OP_NODE,
	EVENT_OPERAND,
	EVENT_WAIT,
	EVENT_IOCTL_STACK,
	EVENT_IOCTL,
	EVENT_DEVICE_CLOSED,
	EVENT_FENCE,
	EVENT_CUDA_STACK,
	EVENT_CUDA,
	EVENT_GPU_HOOK,
	EVENT_COLLECTIVE,
	EVENT_MAIN_THREAD_EXIT, /* while other threads go on */
	EVENT_DATA_MAPPING,
	EVENT_IO_BUFFER,
	/* These come from perf's side band, and name their process by pid alone. */
	EVENT_MAPPING,
	EVENT_EXEC_BEGINS,
	EVENT_MAPPINGS_LOST,
};

struct event {
	__u64 time_ns;
	__u32 type;
	__u32 pid;
	__u32 tid;
	struct target target;
	__u32 size_bytes;
};

_Static_assert(sizeof(struct event) == 32, "what follows a head is aligned, with no padding");

struct fork_event {
	struct event head;     /* of the child */
	__u32 parent_pid;      /* 0 if that is no target */
	__u32 shares_memory;   /* vfork: the child can do nothing but exec or exit */
	__u64 anonymous_pages; /* resident in the child, and at least 1 */
};

struct exec_event {
	struct event head;
	__u64 peak_rss_pages; /* before the exec; after a vfork, the parent's */
	__u64 cgroup_id;
	__u64 is_from_other_thread; /* than the main one, whose tid it has now taken */
	char name[NAME_BYTES];
	char command[]; /* NUL-separated, up to the end of the event */
};

struct mapping_event {
	struct event head;
	__u64 start;
	__u64 end;
	__u64 offset;
	__u64 device;
	__u64 inode;
	char path[];
};

/* A probed file is being mapped as data, where the kernel puts breakpoints too. */
struct data_mapping_event {
	struct event head;
	__u64 inode;
};

/* A call has read into these bytes, and so written them, or has written them out. */
struct io_buffer_event {
	struct event head;
	__u64 address;
	__u32 size_bytes;
	__u32 is_written;
};

/* The addresses between which a process's large blocks have lain. */
struct large_span {
	__u64 start_inverted;
	__u64 end;
};

struct exit_event {
	struct event head;
	__u64 peak_rss_pages;
	__u64 is_oom_kill;
};

#define STACK_KERNEL_FRAMES 127
/* A stack is copied in aligned chunks. No page is smaller, so none is only partly readable. */
#define STACK_CHUNK_BYTES 4096
#define STACK_COPY_CHUNKS 32
#define STACK_DATA_BYTES                                 \
	((STACK_KERNEL_FRAMES + UNWIND_MAX_FRAMES) * 8 + \
	 PYTHON_MAX_FRAMES * sizeof(struct script_frame) + STACK_COPY_CHUNKS * STACK_CHUNK_BYTES)

/* A frame of the script that an interpreter is running. */
struct script_frame {
	__u64 code; /* the id of the event that describes its code, or 0 if it has none to show */
	__s32 offset_bytes;
	__u32 is_entry; /* it is the outermost that one call of the evaluation loop is running */
};

/* The start of the name of an asyncio task, as Python keeps it. */
struct task_name {
	__u8 size_bytes; /* 0 if there is none */
	__u8 character_bytes;
	__u8 text[62];
};

/*
 * An event with a stack. data[] holds the kernel pcs, the script frames, then the user pcs that
 * were unwound in the kernel, all innermost first. If result is UNWIND_MORE, the kernel had no rule
 * for `resume`, and a copy of the stack fills the rest: inner_bytes from copy_start upwards, then
 * any whole chunks from outer_end downwards.
 */
struct stack_event {
	struct event head;
	union {
		struct {
			__u64 weight_ns;
			__u64 delay_ns; /* that probes have cost the thread so far */
			__u64 pc;	/* 0 in the kernel, and regs are then not set */
			__u64 regs[UNWIND_REGISTERS];
			struct task_name task;
		} sample;
		struct {
			__u64 start; /* the page, or the range that a system call has filled */
			__u64 end;
			__u64 pages; /* this and faults are all that the sample stands for */
			__u64 faults;
			__u64 wait_ns; /* for the disk */
		} touch;
		struct {
			__u64 total_ns;
			__u64 count;
			__u64 reason;
			__u64 period; /* it stands for this many like it */
			__u64 futex;  /* its address, or 0 */
		} wait;
		struct {
			__u64 serial;
			__u64 address;
			__u64 size_bytes;
			__u64 weight_bytes; /* this and count are all that the block stands for */
			__u64 count;
			__u32 pool;
			__u32 epoch;
			char name[64]; /* in the custom pool */
		} alloc;
	};
	__u16 kernel_depth;
	__u16 script_depth;
	__u16 user_depth;
	__u8 script_result;
	__u8 result;
	__u8 after_trap; /* the pc follows a breakpoint, whose instruction may not have run yet */
	__u32 inner_bytes;
	__u64 copy_start;
	__u64 outer_end;
	struct called_modules modules;
	struct unwind_state resume;
	__u64 data[];
};

struct python_code_event {
	struct event head;
	__u64 id;
	__s32 first_line;
	__u32 minor_version;
	struct python_text parts[PYTHON_CODE_PARTS];
	__u8 data[]; /* the parts that were copied */
};

#define RECENT_RULES 512
#define STACK_CACHE_BYTES 2048

struct recent_rule {
	__u64 pc;
	__u32 space;
	__u32 generation; /* of shared_rules, which the recorder raises when it withdraws one */
	struct unwind_rule rule;
};

/* A sample finds the CPU's caches cold, so what a walk touches is small and close together. */
struct scratch {
	__u64 busy;
	__u64 used_bytes; /* of the event's variable part */
	__u64 generation;
	__u64 outer_frame; /* of Python, where the walk goes on after a sub-interpreter's frames */
	__u64 cache_start; /* the address of the target's stack that cache[] is a copy of */
	__u64 cache_bytes;
	__u8 cache[STACK_CACHE_BYTES + 8];
	struct recent_rule recent_rules[RECENT_RULES];
	__u8 object[256 + 8]; /* a copy of a Python object, in which any 8-bit offset is safe */
	__u64 bytes[(sizeof(struct stack_event) + STACK_DATA_BYTES + STACK_CHUNK_BYTES) / 8];
};

struct free_event {
	struct event head;
	__u64 serial;
	__u64 pool;
};

/* These pages are no longer resident at this address. */
struct release_event {
	struct event head;
	__u64 start;
	__u64 end;
	__u64 moved_to; /* or 0 */
	__u64 stays_mapped;
	__u64 is_munmap;
};

struct load_event {
	struct event head;
	__u64 address;
	__u64 data_source; /* perf's union perf_mem_data_src */
};

/* It ended at head.time_ns. */
struct interval_event {
	struct event head;
	__u64 start_ns;
	__u64 what; /* a thread's state, or a collection's generation */
};

struct state_event {
	struct interval_event interval;
	__u32 reason; /* if it was blocked */
	/* The target thread that woke it or that started it, or 0. */
	__u32 waker_process;
	__u32 waker_tid;
	__u32 party;
};
