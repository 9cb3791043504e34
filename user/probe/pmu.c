#include "probe/pmu.h"

#include "base/proc.h"

/* A few hundred samples a second from a busy core. */
#define LOADS_PER_SAMPLE 1000003
#define IBS_CYCLES_PER_SAMPLE (1 << 22)

#define FAR_LEVELS                                                              \
	(PERF_MEM_LVL_LOC_RAM | PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2 | \
	 PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2 | PERF_MEM_LVL_IO | PERF_MEM_LVL_UNC)

/* A term is "ldlat=3", and its format file says where that goes, as in "config1:0-15". */
static bool set_term(const char *devices, char *term, struct perf_event_attr *attributes)
{
	const char *name = strsep(&term, "=");
	char format[64];
	const char *bits;

	if (!term || proc_read(format, sizeof(format), "%s/cpu/format/%s", devices, name) <= 0)
		return false;
	bits = strchr(format, ':');
	if (bits)
		*(starts_with(format, "config1") ? &attributes->config1 : &attributes->config) |=
			strtoull(term, NULL, 0) << strtoul(bits + 1, NULL, 10) % 64;
	return bits;
}

bool pmu_find_load_event(const char *devices, struct perf_event_attr *attributes)
{
	char type[32], terms[256];

	*attributes =
		(struct perf_event_attr){ .sample_type = PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC };
	if (proc_read(type, sizeof(type), "%s/ibs_op/type", devices) > 0) {
		attributes->type = strtoul(type, NULL, 10);
		attributes->sample_period = IBS_CYCLES_PER_SAMPLE;
		return true;
	}
	if (proc_read(terms, sizeof(terms), "%s/cpu/events/mem-loads", devices) <= 0)
		return false;
	attributes->type = PERF_TYPE_RAW;
	attributes->sample_period = LOADS_PER_SAMPLE;
	attributes->precise_ip = 2;
	attributes->exclude_kernel = true;
	for (char *rest = terms, *term; (term = strsep(&rest, ",\n")) && *term;) {
		if (!set_term(devices, term, attributes))
			return false;
	}
	return true;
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
