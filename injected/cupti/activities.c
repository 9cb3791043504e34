/* What GPUs did: lends CUPTI buffers, and passes on the records that come back in them. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "library.h"

/* A busy GPU's buffer comes back only once it is full, so a small one keeps the news fresh. */
#define BUFFER_BYTES (256 << 10)
#define NAME_TRIES 8
#define MAX_DEVICES 64
#define MIN_CLOCK_STEP_NS 2000
/* Kernels have the other names. */
#define DEVICE_NAME 0

atomic_bool awaits_buffer;

/* Before CUDA 12.9, to decline a buffer can crash. So without memory it gets this, unread. */
static uint64_t spare_buffer[BUFFER_BYTES / sizeof(uint64_t)];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the rest */
static struct sent_name {
	const char *address; /* CUPTI gives one for all records of a kernel */
	char *text;	     /* in case that address is used again */
} names[DEVICE_NAMES];
static uint64_t seen_devices, described_devices; /* a bit for each */
static int64_t clock_lead_ns;

void activities_reset(void)
{
	pthread_mutex_lock(&lock);
	for (struct sent_name *name = names; name < names + DEVICE_NAMES; name++) {
		free(name->text);
		*name = (struct sent_name){};
	}
	seen_devices = described_devices = 0;
	awaits_buffer = false;
	pthread_mutex_unlock(&lock);
}

/* Returns false if the name is new and the ring has no room for it. */
static bool find_name(const char *text, uint16_t *index)
{
	uint64_t hash = (uintptr_t)text * 0x9e3779b97f4a7c15 >> 32;
	struct sent_name *name = NULL;

	for (int i = 0; i < NAME_TRIES && (!name || (name->address && name->address != text)); i++)
		name = &names[DEVICE_NAME + 1 + (hash + i) % (DEVICE_NAMES - 1)];
	*index = name - names;
	if (name->text && strcmp(name->text, text) == 0)
		return true;
	if (!ring_put_name(*index, text))
		return false;
	free(name->text);
	*name = (struct sent_name){ text, strdup(text) };
	return true;
}

static bool read_kernel(const struct kernel_record *record, struct device_slot *slot)
{
	slot->work = GPU_KERNEL;
	slot->activity = (typeof(slot->activity)){ record->start,
						   record->end,
						   record->graph_node,
						   .correlation = record->correlation,
						   .device = record->device,
						   .stream = record->stream };
	return find_name(record->name ?: "", &slot->name);
}

static void read_copy(const struct copy_record *record, struct device_slot *slot)
{
	bool is_peer = record->kind == KIND_PEER_COPY;
	const uint32_t *node = is_peer ? record->peer.graph_node : record->local.graph_node;

	slot->work = record->kind == KIND_SET ? GPU_SET : GPU_COPY;
	slot->activity = (typeof(slot->activity)){
		record->start,
		record->end,
		(uint64_t)node[1] << 32 | node[0],
		record->bytes,
		is_peer ? record->peer.correlation : record->local.correlation,
		record->device,
		record->stream,
	};
	if (record->kind == KIND_SET)
		return;
	slot->activity.direction = record->direction;
	if (record->source_memory == MEMORY_PAGEABLE ||
	    record->destination_memory == MEMORY_PAGEABLE)
		slot->activity.flags = GPU_IS_PAGEABLE;
}

static void pass_on(const uint32_t *kind)
{
	struct device_slot slot = { .type = SLOT_ACTIVITY };

	if (*kind == KIND_COPY || *kind == KIND_PEER_COPY || *kind == KIND_SET)
		read_copy((const void *)kind, &slot);
	else if (*kind != KIND_KERNEL || !read_kernel((const void *)kind, &slot))
		return;
	if (slot.activity.start_ns && slot.activity.end_ns >= slot.activity.start_ns) {
		slot.activity.start_ns -= clock_lead_ns;
		slot.activity.end_ns -= clock_lead_ns;
	} else {
		slot.activity.start_ns = slot.activity.end_ns = 0;
	}
	if (slot.activity.device < MAX_DEVICES)
		seen_devices |= 1ULL << slot.activity.device;
	ring_put(&slot);
}

/*
 * How far CUPTI's clock is ahead of the recorder's changes only when the time is set. A reading
 * that was interrupted is too small.
 */
static void update_clock_lead(void)
{
	int64_t lead_ns = INT64_MIN;

	for (int i = 0; i < 3; i++) {
		uint64_t real_ns = read_clock_ns(CLOCK_REALTIME);
		int64_t found_ns = (int64_t)(real_ns - read_clock_ns(CLOCK_MONOTONIC));

		lead_ns = found_ns > lead_ns ? found_ns : lead_ns;
	}
	if (lead_ns > clock_lead_ns + MIN_CLOCK_STEP_NS ||
	    lead_ns < clock_lead_ns - MIN_CLOCK_STEP_NS)
		clock_lead_ns = lead_ns;
}

void activities_on_request(uint8_t **buffer, size_t *size_bytes, size_t *max_records)
{
	*buffer = malloc(BUFFER_BYTES) ?: spare_buffer;
	*size_bytes = BUFFER_BYTES;
	*max_records = 0;
}

void activities_on_completion(void *context, uint32_t stream, uint8_t *buffer, size_t size_bytes,
			      size_t used_bytes)
{
	const uint32_t *record = NULL;
	size_t dropped = 0;

	if (!ring)
		return;
	awaits_buffer = false;
	if (cupti.ActivityGetNumDroppedRecords(context, stream, &dropped) == 0)
		ring->dropped += dropped;
	if (buffer == (uint8_t *)spare_buffer) {
		ring->dropped++;
		return;
	}
	pthread_mutex_lock(&lock);
	update_clock_lead();
	while (used_bytes && cupti.ActivityGetNextRecord(buffer, used_bytes, &record) == 0)
		pass_on(record);
	pthread_mutex_unlock(&lock);
	free(buffer);
}

static void describe_device(void *driver, int id)
{
	int (*get_name)(char *name, int size_bytes, int device) = dlsym(driver, "cuDeviceGetName");
	int (*get)(int32_t * value, int attribute, int device) =
		dlsym(driver, "cuDeviceGetAttribute");
	struct device_slot slot = { .type = SLOT_DEVICE, .name = DEVICE_NAME, .device = { id } };
	char name[128] = "";

	if (!get_name || !get || get_name(name, sizeof(name) - 1, id) != 0)
		return;
	get(&slot.device.multiprocessors, ATTRIBUTE_MULTIPROCESSORS, id);
	get(&slot.device.clock_khz, ATTRIBUTE_CLOCK_KHZ, id);
	get(&slot.device.memory_clock_khz, ATTRIBUTE_MEMORY_CLOCK_KHZ, id);
	get(&slot.device.bus_bits, ATTRIBUTE_BUS_BITS, id);
	get(&slot.device.major, ATTRIBUTE_MAJOR, id);
	get(&slot.device.minor, ATTRIBUTE_MINOR, id);
	if (ring_put_name(DEVICE_NAME, name))
		ring_put(&slot);
}

void activities_describe_devices(void)
{
	uint64_t fresh;
	void *driver;

	pthread_mutex_lock(&lock);
	fresh = seen_devices & ~described_devices;
	described_devices |= fresh;
	pthread_mutex_unlock(&lock);
	driver = fresh ? dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) : NULL;
	for (; driver && fresh; fresh &= fresh - 1)
		describe_device(driver, __builtin_ctzll(fresh));
}
