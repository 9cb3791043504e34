/* The library of --device-time alone. This test reads its ring itself, and so needs no BPF. */
#include <poll.h>

#include "sources/gpu/ring_reader.h"
#include "stacks/elf/demangle.h"
#include "support/gpu.h"

#define WITH_LIBRARY "env " DEVICE_LIBRARY_VARIABLE "=\"$WORKLOADS/../../device-time.so\" "
#define TICK_MS 50 /* as the recorder's */

struct reading {
	struct ring_reader reader;
	FILE *slots; /* every one, as it was; or NULL */
	cJSON *kernels;
	cJSON *by_index[DEVICE_NAMES];
	uint64_t launches;
};

static void add(cJSON *kernel, const char *key, double amount)
{
	cJSON *sum = cJSON_GetObjectItem(kernel, key);

	cJSON_SetNumberValue(sum, number(kernel, key) + amount);
}

static cJSON *kernel_named(struct reading *reading, const char *symbol)
{
	scoped(memory) char *name = demangle(symbol);
	cJSON *kernel = (cJSON *)find_row(reading->kernels, "rows", "name", name);

	if (kernel)
		return kernel;
	kernel = cJSON_Parse("{\"runs\": 0, \"device_ns\": 0}");
	cJSON_AddStringToObject(kernel, "name", name);
	cJSON_AddItemToArray(cJSON_GetObjectItem(reading->kernels, "rows"), kernel);
	return kernel;
}

static void take(void *context, const struct device_slot *slot, const char *name)
{
	struct reading *reading = context;

	if (reading->slots)
		fwrite(slot, sizeof(*slot), 1, reading->slots);
	if (reading->slots && slot->type == SLOT_NAME)
		fwrite(name, strlen(name) + 1, 1, reading->slots);
	reading->launches += slot->type == SLOT_CALL && slot->work == GPU_KERNEL;
	if (slot->type == SLOT_NAME && slot->name)
		reading->by_index[slot->name] = kernel_named(reading, name);
	if (slot->type != SLOT_ACTIVITY || slot->work != GPU_KERNEL)
		return;
	add(reading->by_index[slot->name], "runs", 1);
	add(reading->by_index[slot->name], "device_ns",
	    (double)(slot->activity.end_ns - slot->activity.start_ns));
}

static void ask(struct reading *reading, bool is_wanted)
{
	ring_reader_ask(&reading->reader, is_wanted);
	while (!ring_reader_has_answer(&reading->reader))
		usleep(1000);
}

/* Waits until the target is ready, and has its library start CUPTI. */
static struct reading *begin(struct fixture *fx, struct child *target)
{
	struct reading *reading = (void *)fixture_keep(fx, xcalloc(1, sizeof(*reading)));

	reading->kernels = (cJSON *)parse(fx, "{\"rows\": []}");
	child_await(fx, target, "ready");
	assert_int_equal(ring_reader_open(&reading->reader, target->pid), 0);
	ask(reading, true);
	return reading;
}

/* Reads until the target prints. */
static void follow(struct reading *reading, const struct child *target, bool drains)
{
	assert_int_equal(reading->reader.ring->state, DEVICE_TIMING);
	while (poll(&(struct pollfd){ fileno(target->output), POLLIN }, 1, TICK_MS) == 0) {
		if (drains)
			ring_reader_drain(&reading->reader, take, reading);
	}
	ask(reading, false);
	ring_reader_drain(&reading->reader, take, reading);
}

TEST(a_million_records_a_second_are_not_lost)
{
	struct child *target = start(fx, WITH_LIBRARY "PAUSE=1 device-work-13 flood 1500000");
	struct reading *reading = begin(fx, target);

	child_proceed(target);
	follow(reading, target, true);
	print_message("ns of CPU time for each record: %s", child_await(fx, target, "record_ns="));
	print_message("records a second: %s", child_await(fx, target, "records_per_s="));
	assert_int_equal(ring_reader_dropped(&reading->reader), 0);
	assert_int_equal(reading->launches, 1500000);
	assert_same_kernels(at(reading->kernels, "rows"),
			    parse(fx, "{\"void gemm<float>(float*)\": {\"runs\": 1500000, "
				      "\"device_ns\": 15000000}}"));
	ring_reader_cleanup(&reading->reader);
}

TEST(a_full_ring_drops_and_counts_and_holds_nothing_up)
{
	struct child *target =
		start(fx, WITH_LIBRARY "PAUSE=1 device-work-12 flood 400000 100000000");
	struct reading *reading = begin(fx, target);

	child_proceed(target);
	follow(reading, target, false);
	assert_int_equal(reading->reader.tail, DEVICE_RING_SLOTS);
	/* Beside the records are the kernel's name, and the device with its name. */
	assert_in_range(DEVICE_RING_SLOTS + ring_reader_dropped(&reading->reader), 2 * 400000 + 2,
			2 * 400000 + 3);
	ring_reader_cleanup(&reading->reader);
	child_proceed(target);
	assert_int_equal(child_wait(target), 0);
}

TEST(kernels_equal_torch_profilers_on_a_real_gpu)
{
	const char *const modes[] = GPU_MODES;

	need_torch_on_gpu(fx);
	for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
		const cJSON *theirs = torch_kernels(fx, modes[i]);
		double digest = printed(fx, "digest");
		struct child *target =
			start(fx, WITH_LIBRARY GPU_WORKLOAD " --pause --mode %s", modes[i]);
		struct reading *reading = begin(fx, target);

		reading->slots = fopen(
			fixture_keep(fx, string_printf("%s/%s.slots", fx->directory, modes[i])),
			"w");
		child_proceed(target);
		follow(reading, target, true);
		fclose(reading->slots);
		assert_int_equal(ring_reader_dropped(&reading->reader), 0);
		ring_reader_cleanup(&reading->reader);
		child_proceed(target);
		assert_int_equal(strtod(child_await(fx, target, "digest="), NULL), digest);
		print_message("%s, seconds with the library alone: %s", modes[i],
			      child_await(fx, target, "seconds="));
		assert_int_equal(child_wait(target), 0);
		assert_same_kernels(at(reading->kernels, "rows"), theirs);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_million_records_a_second_are_not_lost),
		IN_FIXTURE(a_full_ring_drops_and_counts_and_holds_nothing_up),
		IN_FIXTURE(kernels_equal_torch_profilers_on_a_real_gpu),
	};

	return RUN_TESTS(tests);
}
