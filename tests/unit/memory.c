/* Trends, the addresses that samples use, and the PMU's records, on inputs made here. */
#include "arch/access.h"
#include "base/trend.h"
#include "host/pmu.h"
#include "support/reports.h"
#include "unwind.h"

/* 1,000 steps of 10 ms, at the level that the expression gives for step i. */
#define GROWTH(bytes)                                                                   \
	({                                                                              \
		scoped(trend) struct trend trend = {};                                  \
		for (uint64_t i = 0; i < 1000; i++)                                     \
			trend_add(&trend, (struct level){ i * 10 * NS_PER_MS, bytes }); \
		trend_growth(&trend, (struct growth_rule){ NS_PER_S, 100 });            \
	})

TEST(only_a_floor_that_rises_to_the_end_is_growth)
{
	assert_between(GROWTH(i * 50).bytes_per_s, 4999, 5001);
	assert_between(GROWTH(i * 50 + i % 10 * 100000).bytes_per_s, 4900, 5100);
	assert_int_equal(GROWTH(MIN(i, 790) * 50).span_ns, 0);
	assert_int_equal(GROWTH(i % 100 * 5000).span_ns, 0);
	assert_int_equal(GROWTH(i / 20).span_ns, 0);
}

TEST(a_stall_is_no_plateau)
{
	scoped(trend) struct trend trend = {};

	for (uint64_t i = 0; i < 100; i++)
		trend_add(&trend, (struct level){ (i + (i > 95) * 25) * 10 * NS_PER_MS, i * 50,
						  .work = i });
	assert_true(trend_growth(&trend, (struct growth_rule){ NS_PER_S, 100 }).span_ns);
}

#define ADDRESS(code, offset) \
	access_find_address((const uint8_t *)(code), sizeof(code) - 1, offset, regs)

TEST(a_sample_is_put_down_to_the_memory_of_its_loop)
{
	const __u64 regs[UNWIND_REGISTERS] = {
		[DWARF_RDI] = 0x5000, [DWARF_RCX] = 3, [DWARF_SP] = 0x9000
	};
	/* again: add rax,[rdi+rcx*8+16]; inc rcx; cmp rcx,rdx; jne again; ret */
	static const char loop[] = "\x48\x03\x44\xcf\x10\x48\xff\xc1\x48\x39\xd1\x75\xf3\xc3";

	assert_int_equal(ADDRESS(loop, 0), 0x5028);
	assert_int_equal(ADDRESS(loop, 5), 0x5028);
	assert_int_equal(ADDRESS(loop, 13), 0);
	/* lea rax,[rdi]; mov rax,[rsp]; mov rdi,rax; mov rax,[rdi]; ret */
	assert_int_equal(ADDRESS("\x48\x8d\x07\x48\x8b\x04\x24\x48\x89\xc7\x48\x8b\x07\xc3", 0), 0);
}

static const char *outcome(struct fixture *fx, uint64_t data_source)
{
	struct load_outcome load = pmu_decode_load(data_source);

	return !load.is_load
		       ? "none"
		       : fixture_keep(fx, string_printf("%d%d%d", load.missed_l1,
							load.missed_last_level, load.missed_tlb));
}

/* Made with the kernel's own macros, as its Intel and AMD drivers make them. */
TEST(sampled_loads_are_decoded)
{
	const uint64_t load = PERF_MEM_S(OP, LOAD), hit = PERF_MEM_S(LVL, HIT),
		       walk = PERF_MEM_S(TLB, MISS) | PERF_MEM_S(TLB, L2);

	assert_string_equal(outcome(fx, load | hit | PERF_MEM_S(LVL, L1) | PERF_MEM_S(LVLNUM, L1) |
						PERF_MEM_S(TLB, HIT)),
			    "000");
	assert_string_equal(
		outcome(fx, load | hit | PERF_MEM_S(LVL, LFB) | PERF_MEM_S(LVLNUM, LFB)), "100");
	assert_string_equal(outcome(fx, load | hit | PERF_MEM_S(LVL, L2) | walk), "101");
	assert_string_equal(outcome(fx, load | hit | PERF_MEM_S(LVL, LOC_RAM)), "110");
	assert_string_equal(outcome(fx, load | PERF_MEM_S(LVL, MISS) | PERF_MEM_S(LVL, L3)), "110");
	assert_string_equal(outcome(fx, load | hit | PERF_MEM_S(LVLNUM, RAM) |
						PERF_MEM_S(REMOTE, REMOTE) | walk),
			    "111");
	assert_string_equal(outcome(fx, PERF_MEM_S(OP, STORE) | hit | PERF_MEM_S(LVL, L1)), "none");
	assert_string_equal(outcome(fx, load | PERF_MEM_S(LVL, NA) | PERF_MEM_S(LVLNUM, NA)),
			    "none");
}

/* The files are as arch/x86/events/intel/core.c has the kernel write them. */
static void make_pmu(struct fixture *fx, const char *name, int type, const char *loads)
{
	must(fx,
	     "mkdir -p %s/{events,format}; cd %s; echo %d >type; echo %s >events/mem-loads; "
	     "cd format; echo config:0-7 >event; echo config:8-15 >umask; echo config1:0-15 >ldlat",
	     name, name, type, loads);
}

static struct cpu_event load_event(size_t index, size_t count)
{
	scoped(vec) cpu_event_vec events = pmu_find_load_events(".");

	assert_int_equal(events.count, count);
	return index < events.count ? events.items[index] : (struct cpu_event){};
}

TEST(the_load_event_is_read_from_the_kernels_list)
{
	struct cpu_event event;

	load_event(0, 0);
	make_pmu(fx, "cpu", PERF_TYPE_RAW, "event=0xcd,umask=0x1,ldlat=3");
	event = load_event(0, 1);
	assert_int_equal(event.attributes.type, PERF_TYPE_RAW);
	assert_int_equal(event.attributes.config, 0x1cd);
	assert_int_equal(event.attributes.config1, 3);
	/* The kernel's condition for an interrupt at each sample. */
	assert_true(event.attributes.wakeup_events && !event.attributes.watermark);
	assert_false(event.has_leader);
	assert_string_equal(event.cpus, "");
	must(fx, "mkdir ibs_op; echo 11 >ibs_op/type");
	assert_int_equal(load_event(0, 1).attributes.type, 11);
}

TEST(a_hybrid_cpu_has_an_event_for_each_kind_of_core_and_the_large_one_a_leader)
{
	struct cpu_event large, small;

	make_pmu(fx, "cpu_core", PERF_TYPE_RAW, "event=0xcd,umask=0x1,ldlat=3");
	make_pmu(fx, "cpu_atom", 10, "event=0xd0,umask=0x5,ldlat=3");
	must(fx, "echo 0-11 >cpu_core/cpus; echo 12-19 >cpu_atom/cpus; "
		 "echo event=0x03,umask=0x82 >cpu_core/events/mem-loads-aux");
	large = load_event(0, 2);
	small = load_event(1, 2);
	assert_true(large.has_leader);
	assert_int_equal(large.leader.type, PERF_TYPE_RAW);
	assert_int_equal(large.leader.config, 0x8203);
	assert_string_equal(large.cpus, "0-11\n");
	assert_false(small.has_leader);
	assert_int_equal(small.attributes.type, 10);
	assert_int_equal(small.attributes.config, 0x5d0);
	assert_string_equal(small.cpus, "12-19\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(only_a_floor_that_rises_to_the_end_is_growth),
		IN_FIXTURE(a_stall_is_no_plateau),
		IN_FIXTURE(a_sample_is_put_down_to_the_memory_of_its_loop),
		IN_FIXTURE(sampled_loads_are_decoded),
		IN_FIXTURE(the_load_event_is_read_from_the_kernels_list),
		IN_FIXTURE(
			a_hybrid_cpu_has_an_event_for_each_kind_of_core_and_the_large_one_a_leader),
	};

	return RUN_TESTS(tests);
}
