#include "probe/calibrate.h"

#include <bpf/bpf.h>
#include <sys/syscall.h>

#include "base/proc.h"
#include "empty.skel.h"
#include "host/perf.h"

#define ROUNDS 15
#define CALLS_PER_ROUND 16
#define TIMER_PERIOD_NS (200 * NS_PER_US)
#define TIMER_MIN_GAP_NS 400

/* Probes are timed on these two functions. */
__asm__(ASM_FUNCTION("calibrate_emulated", EMULATED_NOTHING)
		ASM_FUNCTION("calibrate_stepped", STEPPED_NOTHING));
void calibrate_emulated(void);
void calibrate_stepped(void);

static int compare_times(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* An interrupt shows as a gap between two readings of the clock. */
uint32_t calibrate_timer(void)
{
	struct perf_event_attr attributes = { .type = PERF_TYPE_SOFTWARE,
					      .config = PERF_COUNT_SW_CPU_CLOCK,
					      .sample_period = TIMER_PERIOD_NS };
	scoped(fd) int timer = perf_open(&attributes, 0, -1);
	scoped(vec) id_vec gaps_ns = {};
	uint64_t end_ns;

	vec_reserve(&gaps_ns, 1024);
	end_ns = now_ns() + ROUNDS * TIMER_PERIOD_NS;
	for (uint64_t before_ns = now_ns(), after_ns; timer >= 0 && before_ns < end_ns;
	     before_ns = after_ns) {
		after_ns = now_ns();
		if (after_ns - before_ns > TIMER_MIN_GAP_NS)
			vec_push(&gaps_ns, after_ns - before_ns);
	}
	/* Most of the gaps are the timer's, and the rest are shorter or rare. */
	vec_sort(&gaps_ns, compare_times);
	return gaps_ns.count ? gaps_ns.items[gaps_ns.count - MIN(gaps_ns.count, ROUNDS / 2)] : 0;
}

static uint32_t time_calls(void (*function)(void))
{
	scoped(vec) id_vec times_ns = {};

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t start_ns = now_ns();

		for (int i = 0; i < CALLS_PER_ROUND; i++)
			function();
		vec_push(&times_ns, (now_ns() - start_ns) / CALLS_PER_ROUND);
	}
	vec_sort(&times_ns, compare_times);
	return times_ns.items[ROUNDS / 2];
}

static void call_kernel(void)
{
	syscall(SYS_getppid);
}

uint32_t calibrate_hook(void)
{
	const struct bpf_insn return_zero[] = { { BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0 },
						{ BPF_JMP | BPF_EXIT } };
	uint32_t plain_ns = time_calls(call_kernel), hooked_ns;
	scoped(fd) int program = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "MIT",
					       return_zero, ARRAY_SIZE(return_zero), NULL);
	scoped(fd) int link = bpf_raw_tracepoint_open("sys_exit", program);

	hooked_ns = time_calls(call_kernel);
	return link >= 0 && hooked_ns > plain_ns ? hooked_ns - plain_ns : 0;
}

/* The point's cookie is the function's address. */
static struct probe_point point_of(void (*function)(void))
{
	uint64_t address = (uintptr_t)function;

	proc_for_each_code_mapping(mapping, getpid()) {
		if (address >= mapping->start && address < mapping->end)
			return (struct probe_point){ address - mapping->start + mapping->offset,
						     address };
	}
	return (struct probe_point){};
}

static int measure(struct calibration *calibration, struct keeper *keeper, int program)
{
	struct probe_point points[] = { point_of(calibrate_emulated), point_of(calibrate_stepped) };
	scoped(fd) int self = proc_open("/proc/self/exe");
	int link = keeper_attach(keeper, &(struct uprobe_request){ program, self, getpid(), points,
								   ARRAY_SIZE(points) });

	if (link < 0)
		return link;
	calibration->probes.emulated_ns = time_calls(calibrate_emulated);
	calibration->probes.stepped_ns = time_calls(calibrate_stepped);
	keeper_detach(keeper, link);
	return 0;
}

void calibrate_probes(struct calibration *calibration, struct keeper *keeper)
{
	struct empty_bpf *empty;
	int result;

	calibration->uprobe_failure = keeper->failure;
	if (*keeper->failure.text)
		return;
	empty = empty_bpf__open();
	result = empty ? keeper_prepare_object(keeper, empty->obj) : -errno;
	if (!result) {
		empty->rodata->has_uprobe_multi = keeper->has_uprobe_multi;
		empty->rodata->recorder_pid = getpid();
		result = empty_bpf__load(empty);
	}
	if (!result)
		result = measure(calibration, keeper, bpf_program__fd(empty->progs.on_hit));
	if (result)
		error_set(&calibration->uprobe_failure, result,
			  "uprobes do not work here (%s); use a kernel built with "
			  "CONFIG_UPROBE_EVENTS",
			  strerror(-result));
	else if (empty->bss->last_cookie != (uintptr_t)calibrate_stepped)
		error_set(&calibration->uprobe_failure, -ENOTSUP,
			  "this kernel does not tell a program which probe was hit; use a kernel "
			  "with " UPROBE_MULTI_KERNELS);
	empty_bpf__destroy(empty);
}
