/*
 * The few numbers and layouts of NVIDIA's CUPTI that the library needs. Its records have only grown
 * at their ends since CUDA 11.8. tests/doubles/cuda-layouts.c checks these against its headers.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define RESULT_HAS_SUBSCRIBER 39
#define FLUSH_FORCED 1
#define MEMORY_PAGEABLE 1
#define SITE_ENTER 0

enum activity_kind {
	KIND_COPY = 1,
	KIND_SET = 2,
	KIND_KERNEL = 10, /* the kind that lets kernels run side by side */
	KIND_PEER_COPY = 22,
};

enum callback_domain {
	DOMAIN_DRIVER = 1,
	DOMAIN_RUNTIME = 2,
	DOMAIN_RESOURCE = 3,
};

enum resource_callback {
	NODE_CREATED = 13,
	GRAPH_INSTANTIATED = 18,
	NODE_CLONED = 20,
};

enum device_attribute {
	ATTRIBUTE_CLOCK_KHZ = 13,
	ATTRIBUTE_MULTIPROCESSORS = 16,
	ATTRIBUTE_MEMORY_CLOCK_KHZ = 36,
	ATTRIBUTE_BUS_BITS = 37,
	ATTRIBUTE_MAJOR = 75,
	ATTRIBUTE_MINOR = 76,
};

struct kernel_record {
	uint32_t kind;
	uint8_t unread_1[12];
	uint64_t start, end;
	uint8_t unread_2[8];
	uint32_t device, context, stream;
	uint8_t unread_3[40];
	uint32_t correlation;
	uint8_t unread_4[8];
	const char *name;
	uint8_t unread_5[32];
	uint64_t graph_node;
};

/* A set has this layout too, but for the three bytes after the kind. */
struct copy_record {
	uint32_t kind;
	uint8_t direction, source_memory, destination_memory;
	uint64_t bytes, start, end;
	uint32_t device, context, stream;
	union {
		struct {
			uint32_t correlation;
			uint32_t unread[4];
			uint32_t graph_node[2];
		} local;
		struct {
			uint32_t unread_1[4];
			uint32_t correlation;
			uint32_t unread_2[2];
			uint32_t graph_node[2];
		} peer;
	};
};

struct call_data {
	uint32_t site;
	const char *function;
	const void *parameters;
	const int *result;
	const char *kernel;
	uint8_t unread[24];
	uint32_t correlation;
};

struct graph_data {
	void *graph, *original_graph, *node, *original_node;
	uint8_t unread[16];
	void *executable;
};

struct resource_data {
	uint8_t unread[16];
	const struct graph_data *graph;
};

typedef void cupti_callback(void *context, uint32_t domain, uint32_t id, const void *data);
typedef void cupti_request(uint8_t **buffer, size_t *size_bytes, size_t *max_records);
typedef void cupti_completion(void *context, uint32_t stream, uint8_t *buffer, size_t size_bytes,
			      size_t used_bytes);

/* Each has the name of CUPTI's function, less `cupti`, and returns 0 on success. */
struct cupti {
	int (*Subscribe)(void **subscriber, cupti_callback *callback, void *context);
	int (*Unsubscribe)(void *subscriber);
	int (*EnableCallback)(uint32_t is_on, void *subscriber, uint32_t domain, uint32_t id);
	int (*GetCallbackName)(uint32_t domain, uint32_t id, const char **name);
	int (*GetGraphId)(void *graph, uint32_t *id);
	int (*GetGraphNodeId)(void *node, uint64_t *id);
	int (*ActivityRegisterTimestampCallback)(uint64_t (*clock)(void));
	int (*ActivityRegisterCallbacks)(cupti_request *request, cupti_completion *completion);
	int (*ActivityEnable)(uint32_t kind);
	int (*ActivityDisable)(uint32_t kind);
	int (*ActivityFlushAll)(uint32_t flags);
	int (*ActivityGetNextRecord)(uint8_t *buffer, size_t used_bytes, const uint32_t **record);
	int (*ActivityGetNumDroppedRecords)(void *context, uint32_t stream, size_t *count);
	int (*GetGraphExecId)(void *executable,
			      uint32_t *id); /* NULL in early releases of CUDA 12 */
};
