/* What to fix first, with the evidence. docs/findings.md has the rules. */
#pragma once

#include "analysis/profile.h"

enum finding_type {
	FINDING_COMPUTE_BOUND,
	FINDING_MEMORY_BOUND,
	FINDING_IO_BOUND,
	FINDING_LAUNCH_OVERHEAD,
	FINDING_SYNCHRONIZATION,
	FINDING_HOT_OPERATOR,
	FINDING_LOAD_IMBALANCE,
	FINDING_CPU_STARVED,
	FINDING_THROTTLED,
	FINDING_LEAK,
	FINDING_CHURN,
	FINDING_SPIKE,
	FINDING_LARGE_ALLOCATION,
	FINDING_FRAGMENTATION,
	FINDING_GC_PRESSURE,
	FINDING_UNUSED_MEMORY,
	FINDING_MEMORY_PRESSURE,
	FINDING_HOT_LINE,
	FINDING_BLOCKED_EVENT_LOOP,
	FINDING_RECOMPILATION,
	FINDING_STRAGGLER,
	FINDING_HANG,
	FINDING_COPY_ON_WRITE,
	FINDING_GPU_IDLE,
	FINDING_GPU_BOUND,
	FINDING_PAGEABLE_COPY,
	FINDING_EXPOSED_COMMUNICATION,
	FINDING_OUT_OF_MEMORY,
	FINDING_TYPES,
};

enum severity {
	SEVERITY_LOW,
	SEVERITY_MEDIUM,
	SEVERITY_HIGH,
	SEVERITY_CRITICAL,
};

#define MAX_EVIDENCE 6
#define FEWER_KERNELS                                                                              \
	"Launch fewer, larger kernels: batch the inputs, fuse them with torch.compile, or replay " \
	"them as a CUDA graph."

struct evidence_item {
	const char *key; /* NULL past the last */
	double value;
};

struct finding {
	enum finding_type type;
	enum status status; /* the worst of its figures' */
	double share;	    /* of the time, or of the peak memory */
	double gain_ns;	    /* the most that fixing it could save; one of these two is 0 */
	double gain_bytes;
	uint32_t operator_name;
	uint32_t stack;
	uint32_t frame;		/* the line or function to look at */
	const char *suggestion; /* by default, its rule's */
	bool is_minor;		/* it is low, whatever its share */
	struct evidence_item evidence[MAX_EVIDENCE + 1];
	/* Whose line it is. NULL stands for all of them, or for one that is not known. */
	const struct process_summary *process;
	uint32_t holder; /* the name that keeps the memory, or 0 */
	enum severity severity;
	char *summary;
};

typedef vec(struct finding) finding_vec;

extern const struct finding_rule {
	const char *name;
	double min_share;
	enum severity least;
	enum severity most;
	const char *table; /* that has its evidence */
	const char *suggestion;
} finding_rules[FINDING_TYPES];

extern const char *const severity_names[]; /* up to NULL */

/* The most severe first. */
finding_vec findings_of(const struct profile *profile);
void findings_cleanup(finding_vec *findings);

/* For the files that look for them. It keeps a finding that is over its rule's share. */
__attribute__((format(printf, 3, 4))) void
findings_offer(finding_vec *findings, struct finding finding, const char *summary, ...);
void finding_add_evidence(struct finding *finding, const char *key, double value);
/* Sets all of it, from pairs of a key and a value in braces. */
#define FINDING_EVIDENCE(finding, ...)                                                       \
	memcpy((finding)->evidence, (struct evidence_item[MAX_EVIDENCE + 1]){ __VA_ARGS__ }, \
	       sizeof((finding)->evidence))
bool findings_have(const finding_vec *findings, enum finding_type type);
void findings_look_at_operators(finding_vec *findings, const struct profile *profile);
void findings_look_at_waits(finding_vec *findings, const struct profile *profile);
void findings_look_at_ranks(finding_vec *findings, const struct profile *profile);
/* With device times these replace the guesses that are made from the host's side. */
bool findings_have_device_time(const struct profile *profile);
/* It comes before the operators, whose overhead it may have explained. */
void findings_look_at_gpu(finding_vec *findings, const struct profile *profile);
void findings_look_for_full_gpu(finding_vec *findings, const struct profile *profile);
/* Returns how much of the waiting for a CPU its finding has explained. */
double findings_look_at_loader(finding_vec *findings, const struct profile *profile);
/* It comes after those, and leaves out what they have explained. */
void findings_look_at_lines(finding_vec *findings, const struct profile *profile);
void findings_look_for_hang(finding_vec *findings, const struct profile *profile);
/* It comes after the findings about time. */
void findings_look_for_leaks(finding_vec *findings, const struct profile *profile);
void findings_look_at_memory(finding_vec *findings, const struct profile *profile);

/* A finding about that many bytes of a pool, which were allocated at that stack. */
struct finding finding_at_site(const struct profile *profile, enum finding_type type,
			       enum pool_kind pool, uint32_t stack, uint64_t bytes);
/* What an import or a compiler does with its memory is not the program's to change. */
bool findings_is_startup_memory(const struct profile *profile, uint32_t stack);

/* The time that shares are of: the work on the critical path. NAN if there is too little. */
double findings_working_ns(const struct profile *profile);
/* A finding whose share, gain, line and process are those of that part of the path. */
struct finding finding_on_path(const struct profile *profile, enum finding_type type,
			       const struct path_sum *sum);
