#include "host/pmu.h"

#include "base/proc.h"

/* A few hundred samples a second from a busy core. */
#define LOADS_PER_SAMPLE 1000003
#define IBS_CYCLES_PER_SAMPLE (1 << 22)

#define FAR_LEVELS                                                              \
	(PERF_MEM_LVL_LOC_RAM | PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2 | \
	 PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2 | PERF_MEM_LVL_IO | PERF_MEM_LVL_UNC)

#define LOAD_SAMPLE_TYPE (PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC)

/* A term is "ldlat=3", and its format file says where that goes, as in "config1:0-15". */
static bool set_term(const char *pmu, char *term, struct perf_event_attr *attributes)
{
	const char *name = strsep(&term, "=");
	char format[64];
	const char *bits;

	if (!term || proc_read(format, sizeof(format), "%s/format/%s", pmu, name) <= 0)
		return false;
	bits = strchr(format, ':');
	if (!bits)
		return false;
	*(starts_with(format, "config1") ? &attributes->config1 : &attributes->config) |=
		strtoull(term, NULL, 0) << strtoul(bits + 1, NULL, 10) % 64;
	return true;
}

static bool read_type(const char *pmu, struct perf_event_attr *attributes)
{
	attributes->type = proc_number("", "%s/type", pmu);
	return attributes->type != 0;
}

static bool read_event(const char *pmu, const char *name, struct perf_event_attr *attributes)
{
	char terms[256];

	if (proc_read(terms, sizeof(terms), "%s/events/%s", pmu, name) <= 0)
		return false;
	attributes->exclude_kernel = true;
	for (char *rest = terms, *term; (term = strsep(&rest, ",\n")) && *term;) {
		if (!set_term(pmu, term, attributes))
			return false;
	}
	return read_type(pmu, attributes);
}

static void add_pebs_event(cpu_event_vec *events, const char *devices, const char *name)
{
	scoped(memory) char *pmu = concat(devices, "/", name, NULL);
	/*
	 * Without wakeup_events, the kernel lets the CPU fill a buffer of samples, and runs a BPF
	 * program for only the last of them.
	 */
	struct cpu_event event = { { .sample_type = LOAD_SAMPLE_TYPE,
				     .sample_period = LOADS_PER_SAMPLE,
				     .precise_ip = 2,
				     .wakeup_events = 1 } };

	if (!read_event(pmu, "mem-loads", &event.attributes))
		return;
	/* From Sapphire Rapids and Alder Lake on, a load's data source needs this event too. */
	event.has_leader = read_event(pmu, "mem-loads-aux", &event.leader);
	/* Only a hybrid CPU's PMUs have this list, which is a bare newline if all are offline. */
	proc_read(event.cpus, sizeof(event.cpus), "%s/cpus", pmu);
	vec_push(events, event);
}

cpu_event_vec pmu_find_load_events(const char *devices)
{
	static const char *const intel_pmus[] = { "cpu", "cpu_core", "cpu_atom", "cpu_lowpower" };
	struct cpu_event ibs = { { .sample_type = LOAD_SAMPLE_TYPE,
				   .sample_period = IBS_CYCLES_PER_SAMPLE } };
	scoped(memory) char *ibs_pmu = concat(devices, "/ibs_op", NULL);
	cpu_event_vec events = {};

	if (read_type(ibs_pmu, &ibs.attributes)) {
		vec_push(&events, ibs);
		return events;
	}
	for (size_t i = 0; i < ARRAY_SIZE(intel_pmus); i++)
		add_pebs_event(&events, devices, intel_pmus[i]);
	return events;
}

/* Newer kernels number the level, and older ones have a bit for each. */
struct load_outcome pmu_decode_load(uint64_t data_source)
{
	union perf_mem_data_src source = { data_source };
	bool is_numbered = source.mem_lvl_num && source.mem_lvl_num != PERF_MEM_LVLNUM_NA;
	bool has_missed = source.mem_lvl & PERF_MEM_LVL_MISS;
	bool is_l1 = is_numbered ? source.mem_lvl_num == PERF_MEM_LVLNUM_L1
				 : source.mem_lvl & PERF_MEM_LVL_L1;
	bool is_l3 = is_numbered ? source.mem_lvl_num == PERF_MEM_LVLNUM_L3
				 : source.mem_lvl & PERF_MEM_LVL_L3;
	bool is_far = source.mem_remote || source.mem_lvl & FAR_LEVELS ||
		      source.mem_lvl_num == PERF_MEM_LVLNUM_RAM ||
		      source.mem_lvl_num == PERF_MEM_LVLNUM_PMEM;

	return (struct load_outcome){
		.is_load = source.mem_op & PERF_MEM_OP_LOAD &&
			   (is_numbered || source.mem_lvl & ~PERF_MEM_LVL_NA),
		.missed_l1 = !is_l1 || has_missed,
		.missed_last_level = is_far || (is_l3 && has_missed),
		.missed_tlb = source.mem_dtlb & PERF_MEM_TLB_MISS,
	};
}
