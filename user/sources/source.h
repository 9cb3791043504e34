/* An event source, which the recorder knows only through its table of operations. */
#pragma once

#include <bpf/libbpf.h>
#include <stdatomic.h>

#include "capture/writer.h"
#include "host/kernel_types.h"
#include "probe/calibrate.h"
#include "runtimes/rules.h"
#include "sources/config.h"
#include "sources/process.h"

#define TICK_NS (50 * NS_PER_MS)

/* What the recorder lends to every source. */
struct source_context {
	struct config *config;
	struct features features;
	struct calibration calibration;
	struct keeper keeper;
	struct kernel_types kernel_types;
	bool has_old_uring; /* its tracepoints do not tell which requests are in flight */
	struct capture_writer capture;
	struct code_library library;
	struct table prefetched_candidates; /* that were made ahead, by image */
	struct table copiers;		    /* what each image does to code, for probe_guard.c */
	struct table site_layouts;	    /* their ids in the BPF programs' table */
	struct table processes;		    /* struct process, by pid */
	struct marker phases;
	uint64_t settled_ns;		/* the events up to this time have been consumed */
	const atomic_bool *has_backlog; /* of events, which long work must give way to */
	struct pool_bpf *pool_programs; /* one object for all of the traced pools */
	struct source *device;		/* keeps the pools that two other sources feed */

	bool has_peaks; /* in the capture */
	uint32_t last_epoch;
	double probe_share;	    /* of a process's CPU time, that probes may take */
	uint64_t wake_ns;	    /* when some source's wake hook is next due */
	double sampling_share;	    /* of CPU time, that sampling costs once it has settled */
	struct bpf_object *sharing; /* the first object loaded, whose shared maps the others use */
};

struct source {
	const struct source_ops *ops;
	struct source_context *context;
	/* While this is set, there has been nothing to measure, and the source is unavailable. */
	const char *idle_reason;
	enum status status;
	char reason[1024];
	uint64_t overhead_ns;
	uint64_t lost_events;
};

/* In calling order. Only the first three are required. */
struct source_ops {
	const char *name;
	const char *purpose;
	size_t size_bytes; /* of the struct that begins with struct source */
	const char *flag;  /* without its dashes, if that is not its name */
	bool is_optional;  /* many hosts lack it */
	bool (*is_off)(const struct config *config);
	int (*load)(struct source *source, struct error *err);
	int (*attach)(struct source *source, struct error *err);
	/* Offers each file of a process that holds code, again whenever it is mapped anew. */
	void (*arm)(struct source *source, struct process *process, const struct mapping *mapping,
		    enum arming arming);
	/*
	 * Removes the process's probes from a file, and forgets them, so that `arm` can begin
	 * again. `loss` is NULL if the file's code cannot run. Otherwise it is the reason to give
	 * for what will now be missed. Every source that attaches links must have it.
	 */
	void (*disarm)(struct source *source, struct process *process, const struct image *image,
		       const char *loss);
	/* Attaching is slow, so a separate switch lets all sources start and stop together. */
	void (*set_active)(struct source *source, bool active, uint64_t time_ns);
	/* Sees every event of a followed process, in time order, and takes those that are its own.
	 */
	void (*consume)(struct source *source, struct process *process, const struct event *event);
	void (*tick)(struct source *source, uint64_t time_ns);
	/* For what must be timed more finely than ticks are. Returns when to call it again. */
	uint64_t (*wake)(struct source *source);
	/* For the governor. It has no say over a source that is not governed. */
	bool (*is_governed)(const struct config *config);
	uint64_t (*process_cost_ns)(struct source *source, const struct process *process);
	void (*reduce)(struct source *source, struct process *process, double kept_share);
	/* The process's program is over: it execs or exits, or the recording ends. */
	void (*end_program)(struct source *source, struct process *process, uint64_t time_ns);
	/* Writes what the kernel has counted since the last flush. */
	void (*flush)(struct source *source, uint64_t time_ns);
	void (*destroy)(struct source *source);
};

extern const struct source_ops tasks_ops, cpu_ops, heap_ops, operators_ops, sched_ops, resident_ops,
	stacks_ops, tensor_ops, pages_ops, layout_ops, usage_ops, misses_ops, gc_ops, custom_ops,
	io_ops, gpu_ops, cuda_ops, device_ops, counters_ops, throttling_ops, pressure_ops, rapl_ops,
	nvml_ops;

/* One that is off or cannot load says so in its status, and is good only for destroying. */
struct source *source_create(const struct source_ops *ops, struct source_context *context);
void source_destroy(struct source *source);

/* Opens the object of bpf/NAME.bpf.c. That fails only for want of memory. */
#define source_open_object(source, name)                                              \
	({                                                                            \
		LIBBPF_OPTS(bpf_object_open_opts, options_,                           \
			    .btf_custom_path = (source)->context->kernel_types.path); \
		struct name##_bpf *opened_ = name##_bpf__open_opts(&options_);        \
		if (!opened_)                                                         \
			xmalloc_failed(0);                                            \
		opened_;                                                              \
	})

/* Loads a source's object, with the shared maps and with host as its `host` constants. */
int source_load_object(struct source *source, struct bpf_object_skeleton *skeleton,
		       struct host_facts *host, struct error *err);
int source_shared_map(const struct source_context *context, const char *name);

/* Lowers the status to at least this one, and adds to the reasons unless it is there already. */
__attribute__((format(printf, 3, 4))) void source_caveat(struct source *source, enum status status,
							 const char *format, ...);
void source_set_idle(struct source *source, const char *reason);

/* Takes totals since the start, and writes what they have risen by. */
void source_write_cost(struct source *source, uint64_t time_ns, uint64_t overhead_ns,
		       uint64_t lost_events);

/* Learns from one of its stacks whether the process is still starting, or is ending. */
void process_note_phase(struct source_context *context, struct process *process, uint32_t stack);

static inline const char *source_flag(const struct source *source)
{
	return source->ops->flag ?: source->ops->name;
}

#define source_write(source, ...) \
	capture_write(&(source)->context->capture, &(struct record){ __VA_ARGS__ })

static inline uint32_t source_string(struct source *source, const char *text)
{
	return capture_string(&source->context->capture, text);
}
