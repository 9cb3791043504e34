/* What the user asked to have recorded. */
#pragma once

#include "capture/source_id.h"
#include "probe/selector.h"

#define MAX_RATE_HZ 20000
#define DEFAULT_BUDGET_PERCENT 5
#define RING_BYTES_PER_CPU (256 << 10)
#define MAX_RING_BYTES_FOR_CPUS (64 << 20)

enum mode {
	MODE_AUTO,
	MODE_EXACT,
	MODE_ALL,
	MODE_OFF,
	MODE_SAMPLED,
};

static inline const char *mode_name(enum mode mode)
{
	return (const char *[]){ "auto", "exact", "all", "off", "sampled" }[mode];
}

struct config {
	char **command; /* NULL when attaching */
	id_vec pids;
	char **agent_command;  /* what an agent runs, whose processes are the pids; or NULL */
	bool is_pid_launcher;  /* the one pid is opscope's, and has yet to exec that command */
	char *cgroup;	       /* its directory, for a container too */
	const char *container; /* as typed */
	bool is_whole_host;
	const char *output_path;
	uint64_t duration_ns; /* 0 for no limit */
	uint64_t delay_ns;
	uint32_t rate_hz; /* 0 for auto */
	enum mode heap;
	enum mode tensors;
	enum mode custom;
	enum mode ops;
	enum mode gpu;
	enum mode hooks;
	bool by_kprobes;	      /* --scheduler kprobes */
	bool is_left_out[SOURCE_IDS]; /* by --without */
	const char *step;	      /* a glob, or NULL to find it */
	bool is_step_end;	      /* it is --step-end's */
	char *preload;		      /* the sampler, for --heap sampled */
	char *nvtx;		      /* the library for --nvtx */
	char *device_library;	      /* for --device-time, if there is a command */
	uint64_t large_bytes;
	selector_vec selectors;
	double budget_percent;
	bool times_device; /* --device-time */
	bool quiet;
	bool as_root;
};

/* A source that has no option of its own is in MODE_AUTO. */
static inline enum mode config_mode_of(const struct config *config, enum source_id id)
{
	switch (id) {
	case SOURCE_HEAP:
		return config->heap;
	case SOURCE_TENSOR:
	case SOURCE_DEVICE_TENSOR:
		return config->tensors;
	case SOURCE_CUSTOM:
		return config->custom;
	case SOURCE_OPS:
		/* --ops off leaves the functions that --probe names. */
		return config->ops == MODE_OFF && config->selectors.count ? MODE_AUTO : config->ops;
	case SOURCE_COLLECTIVES:
		return config->is_left_out[SOURCE_OPS] ? MODE_OFF : config->ops;
	case SOURCE_DEVICE:
	case SOURCE_GPU:
	case SOURCE_CUDA:
	case SOURCE_DEVICE_TIME:
	case SOURCE_NVML:
		return config->gpu;
	case SOURCE_SCHED:
		/* A kprobe is too slow to attach for a turn. */
		return config->by_kprobes ? MODE_EXACT : config->hooks;
	case SOURCE_IO:
	case SOURCE_PAGES:
	case SOURCE_GC:
		return config->hooks;
	default:
		return MODE_AUTO;
	}
}

/* With `exact` or --probe the user accepts probes that are a risk, though not certainly fatal. */
static inline bool config_accepts_risk(const struct config *config, enum source_id id)
{
	return (config_mode_of(config, id) != MODE_AUTO && id != SOURCE_GC) ||
	       (id == SOURCE_OPS && config->selectors.count);
}

static inline bool config_has_exact_pool(const struct config *config)
{
	return config->heap == MODE_EXACT || config->tensors == MODE_EXACT ||
	       config->custom == MODE_EXACT;
}

/* Until the kernel has unwind rules, each allocation puts a copy of its stack in the ring. */
static inline size_t config_ring_bytes_for_mode(const struct config *config)
{
	if (config_has_exact_pool(config) || config->gpu == MODE_EXACT)
		return 128 << 20;
	return config->heap == MODE_SAMPLED ? 64 << 20 : 16 << 20;
}

/* The samples of all CPUs can come at one moment, each with a copy of its stack. */
static inline size_t config_ring_bytes(const struct config *config)
{
	size_t wanted_bytes =
		MIN(sysconf(_SC_NPROCESSORS_ONLN) * RING_BYTES_PER_CPU, MAX_RING_BYTES_FOR_CPUS);
	size_t size_bytes = config_ring_bytes_for_mode(config);

	while (size_bytes < wanted_bytes)
		size_bytes *= 2;
	return size_bytes;
}

/* Of events that have left the ring, and wait for the recorder. It has two such buffers. */
static inline size_t config_waiting_bytes(const struct config *config)
{
	size_t ring_bytes = config_ring_bytes_for_mode(config);

	return ring_bytes > 16 << 20 ? ring_bytes : 6 << 20;
}

/* The time between samples of a source that may take so many a second for each point of budget. */
static inline uint64_t config_quota_ns(const struct config *config, double rate_per_percent)
{
	return (uint64_t)(NS_PER_S / (rate_per_percent *
				      MIN(config->budget_percent ?: 1, DEFAULT_BUDGET_PERCENT)));
}
