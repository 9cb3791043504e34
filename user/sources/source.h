/*
 * An event source, which the recorder knows only through its table of operations. To add one:
 *
 * 1. Give it a line in capture/sources.def.
 * 2. Write the struct source_ops that the line names, in a folder here.
 * 3. If it has BPF programs, put them in bpf/NAME.bpf.c and their events in include/events.h. Its
 *    `load` hook calls source_open_object() and source_load_object().
 * 4. If it has uprobes, attach them only through probes/links.h, which decides whether that is
 *    safe, and give it `plan` and `arm` hooks.
 * 5. Add its records to capture/records.def, and each reason why a figure may not be exact to
 *    capture/caveats.def. It is `exact` until it calls source_caveat().
 * 6. If an option sets its mode, say so in config_mode_of() and source_id_option().
 */
#pragma once

#include <assert.h>
#include <bpf/libbpf.h>
#include <stdatomic.h>

#include "capture/caveat.h"
#include "host/cpu_events.h"
#include "host/kernel_types.h"
#include "probe/calibrate.h"
#include "sources/config.h"
#include "sources/leeway.h"
#include "sources/process.h"

#define TICK_NS (50 * NS_PER_MS)

/* What sources read, and only the recorder writes. */
struct source_context {
	const struct config *config;
	struct features features;
	struct calibration calibration;
	struct table processes;		/* struct process, by pid */
	uint64_t consumed_ns;		/* the events up to this time have been consumed */
	const atomic_bool *has_backlog; /* many events are waiting, so long work must give way */
	double probe_share;		/* of a thread's time, what probes may take */
	double savings_ns; /* what the budget has allowed so far, less what was spent */
};

struct probe_plan;

/* What a source's probes have cost one process so far, by the clocks in them. */
struct process_cost {
	uint64_t governed_ns;
	uint64_t other_ns; /* that keeps a limit of its own, and that `reduce` would not lower */
};

typedef vec(struct tally) tally_vec;

/* The start of each source's own struct. The source itself writes only the last group of members.
 */
struct source {
	enum source_id id;
	const struct source_ops *ops;
	const struct source_context *context;
	struct source_services *services; /* opaque, and used through the functions below */
	enum mode mode;
	bool is_active;
	bool is_resting; /* its hooks are off, to keep the budget */

	enum status status;    /* the worst of its caveats' */
	enum caveat_code idle; /* while set, it has had nothing to measure, and is unavailable */
	struct table caveats;  /* its keys are the fields of those that have been written */
	char *failure;	       /* why it is off or unavailable, in words, or NULL */
	uint64_t overhead_ns;
	uint64_t lost_events;

	/* Its BPF object, if it has one, and two of that object's variables. */
	void *object;
	struct bpf_object_skeleton *skeleton;
	struct host_facts *host_facts;
	bool *bpf_active;

	const struct bpf_program *uprobe_program; /* that its links run */
	struct cpu_events events;		  /* they are on while the source is active */
	uint32_t event_ns;			  /* what each of its tallies' events costs */
	double cost_ratio; /* of the true cost, with the cache misses that follow, to the clocks' */
};

/*
 * Any hook may be NULL. All but `prefetch` run on the recorder's thread, for one source after
 * another in the order of sources.def. Events wait while a hook runs, so unless its contract says
 * that it may block, it should return within a tick. A source that is off or fails to load gets
 * only `destroy` from then on.
 */
struct source_ops {
	const char *purpose;	 /* for `opscope doctor` */
	size_t size_bytes;	 /* of its own struct, which starts as zeros; 0 if it has none */
	enum caveat_code caveat; /* one that it has from the start, or CAVEAT_NONE */
	enum caveat_code idle;	 /* its reason for being idle at the start, or CAVEAT_NONE */
	enum caveat_code rest_caveat; /* that it gets with its first rest */
	enum leeway leeway;	      /* if it has `reduce` or `set_resting` */
	bool is_required;	      /* the recording fails if it does */
	bool is_optional; /* many hosts lack it, so `opscope doctor` does not call that a failure */
	bool needs_uprobes; /* it is not loaded on a host without them */
	bool needs_peaks;   /* if it measured anything, the host's peaks are measured at the end */
	bool stops_first;   /* it is made inactive once more, just before the end's time is read */
	bool has_auxiliary_probes; /* they only help other sources, so to lack them is no caveat */

	/*
	 * Reads the files of -p's processes ahead, on another thread while the sources load. It may
	 * block, and may touch only the library's images and state that its `load` leaves alone.
	 */
	void (*prefetch)(struct source *source);
	/* Called once, and may block. A failure makes the source unavailable, for that reason. */
	int (*load)(struct source *source, struct error *err);
	/* Called once, in reverse order, after every source has loaded. A failure is as above. */
	int (*attach)(struct source *source, struct error *err);
	/* Called as recording starts and stops, after the BPF object's `active` has been set. */
	void (*set_active)(struct source *source, bool active, uint64_t time_ns);
	/* Called once, just before the recording stops. The time that it takes is recorded. */
	void (*prepare_stop)(struct source *source);
	/* Called when the agent is about to save its captures. It may block for two seconds. */
	void (*prepare_save)(struct source *source);

	/* Called by links_plan(), once for each file: where its probes go. It may block. */
	void (*plan)(struct source *source, struct image *image, struct probe_plan *plan);
	/*
	 * Offers each file of a process that holds code, again whenever it is mapped anew, and
	 * possibly before the source is active. It may block, while it reads the file and attaches.
	 */
	void (*arm)(struct source *source, struct process *process, const struct mapping *mapping,
		    enum arming arming);
	/*
	 * Called once the source's links to a file have been removed. `loss` is NULL if the file's
	 * code cannot run, and otherwise the caveat that the source is then given.
	 */
	void (*disarmed)(struct source *source, struct process *process, const struct caveat *loss);
	/* Called once if the keeper dies, after `disarmed`: host-wide probes have gone too. */
	void (*keeper_died)(struct source *source);

	/*
	 * Sees every event of a followed process, in time order, and takes those that are its own.
	 * After EVENT_EXIT the process is freed, so no pointer to it may be kept.
	 */
	void (*consume)(struct source *source, struct process *process, const struct event *event);
	/* Called about every TICK_NS while recording. */
	void (*tick)(struct source *source, uint64_t time_ns);
	/*
	 * For finer timing than ticks have. It returns when it is next due, or UINT64_MAX. It is
	 * also called at the start, after any `reduce`, and when another source's is due.
	 */
	uint64_t (*wake)(struct source *source);

	/* For the governor, each tick: the share of CPU time that it costs every process alike. */
	double (*fixed_cost_share)(const struct source *source);
	/* For the governor. Without it, the cost is that in the tallies of its BPF object. */
	struct process_cost (*process_cost)(struct source *source, const struct process *process);
	/* Cuts that cost to about kept_share. Called only in MODE_AUTO, and may block to attach. */
	void (*reduce)(struct source *source, struct process *process, double kept_share);
	/*
	 * Takes its hooks off, or puts them back, and returns whether it could. It is called only
	 * in MODE_AUTO, before `is_resting` changes, and the governor records the rest.
	 */
	bool (*set_resting)(struct source *source, bool is_resting);

	/* Called before the event of an exec or an exit is consumed, and as the recording ends. */
	void (*end_program)(struct source *source, struct process *process, uint64_t time_ns);
	/* Writes what the kernel has counted since the last flush: each second, and at the end. */
	void (*flush)(struct source *source, uint64_t time_ns);
	/* Called last, in reverse order, even if `load` failed or never ran. The BPF object is
	 * freed after it. */
	void (*destroy)(struct source *source);
};

/* Opens the object of bpf/NAME.bpf.c, to be set up before it is loaded. The source owns it. */
#define source_open_object(source, name)                                           \
	({                                                                         \
		LIBBPF_OPTS(bpf_object_open_opts, options_,                        \
			    .btf_custom_path = source_kernel_types(source)->path); \
		struct name##_bpf *opened_ = name##_bpf__open_opts(&options_);     \
		if (!opened_)                                                      \
			xmalloc_failed(0);                                         \
		(source)->skeleton = opened_->skeleton;                            \
		(source)->host_facts = &opened_->rodata->host;                     \
		(source)->bpf_active = &opened_->bss->active;                      \
		(source)->object = opened_;                                        \
	})

/* Loads that object, with the maps that all objects share. */
int source_load_object(struct source *source, struct error *err);
/* The same after the `load` hook. A failure is a caveat. Returns whether the source can go on. */
bool source_load_object_late(struct source *source);
/* An `attach` hook, for programs whose sections name their tracepoints. */
int source_attach_object(struct source *source, struct error *err);
/* Detaches one of those programs, until source_resume_hooks() attaches all that are off. */
void source_rest_hook(struct bpf_link **link);
bool source_resume_hooks(struct source *source);
/* A `set_active` hook, for a source that cannot know of blocks from before the recording. */
void source_note_older_blocks(struct source *source, bool active, uint64_t time_ns);
int source_shared_map(const struct source *source, const char *name);
struct kernel_types *source_kernel_types(const struct source *source);

void source_write_record(struct source *source, const struct record *record);
#define source_write(source, record_type, time, process_id, ...)               \
	source_write_record(source, &(struct record){ .type = (record_type),   \
						      .time_ns = (time),       \
						      .process = (process_id), \
						      __VA_ARGS__ })

/* Those of its BPF object, by CPU, or none. The caller frees them. */
tally_vec source_tallies(const struct source *source);
/* Their sum, whose cost takes in that of the events. */
struct tally source_tally(const struct source *source);

/* Takes totals since the start, and writes what they have risen by. */
void source_write_cost(struct source *source, uint64_t time_ns, uint64_t overhead_ns,
		       uint64_t lost_events);

/*
 * Counts what following the targets has added to so many of their switches. In handover_share of
 * them, one target got the CPU straight from another.
 */
void source_count_switches(struct source *source, uint64_t switches, double handover_share);

/* Records that it was off between those times, for that process or with 0 for all. */
void source_write_rest(struct source *source, uint32_t process, uint64_t from_ns, uint64_t to_ns);

/* Records a caveat, unless the source has it already, and lowers the status to the caveat's. */
void source_add_caveat(struct source *source, const struct caveat *caveat);
#define source_caveat(source, ...) \
	source_add_caveat(source, &(struct caveat){ .code = __VA_ARGS__ })

/* For a `load` hook to return, if the host lacks what the source measures. */
int source_decline(struct source *source, enum caveat_code reason);

/* Says why there has been nothing to measure so far, or with CAVEAT_NONE that there has been. */
void source_set_idle(struct source *source, enum caveat_code reason);

/* The capture's strings and stacks, and the files and symbols that stacks are resolved with. */
struct dictionary *source_dictionary(const struct source *source);
struct code_library *source_library(const struct source *source);

static inline uint32_t source_string(const struct source *source, const char *text)
{
	return dictionary_add_string(source_dictionary(source), text);
}

/* Learns from one of its stacks whether the process is still starting, or is ending. */
void source_note_phase(struct source *source, struct process *process, uint32_t stack);

/* Another source, or NULL if that is off or has failed. Only a source's own folder may look into
 * it. */
struct source *source_peer(const struct source *source, enum source_id id);
