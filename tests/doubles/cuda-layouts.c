/* It compiles only if what injected/cupti/abi.h says is so in NVIDIA's headers. */
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>

#include "../../injected/cupti/abi.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours)
#define SIZE_OF(type, member) sizeof(typeof(((type *)0)->member))
#define AT(ours, our_member, theirs, their_member)                               \
	SAME(offsetof(struct ours, our_member), offsetof(theirs, their_member)); \
	SAME(SIZE_OF(struct ours, our_member), SIZE_OF(theirs, their_member))

#define RUNS(ours, theirs)                  \
	AT(ours, start, theirs, start);     \
	AT(ours, end, theirs, end);         \
	AT(ours, device, theirs, deviceId); \
	AT(ours, stream, theirs, streamId)
#define KERNEL(theirs)                                         \
	RUNS(kernel_record, theirs);                           \
	AT(kernel_record, correlation, theirs, correlationId); \
	AT(kernel_record, name, theirs, name);                 \
	AT(kernel_record, graph_node, theirs, graphNodeId)
#define MOVES(theirs, way)                                                    \
	RUNS(copy_record, theirs);                                            \
	AT(copy_record, bytes, theirs, bytes);                                \
	AT(copy_record, way.correlation, theirs, correlationId); /* NOLINT */ \
	AT(copy_record, way.graph_node, theirs, graphNodeId)	 /* NOLINT */
#define COPY(theirs, way)                                \
	MOVES(theirs, way);                              \
	AT(copy_record, direction, theirs, copyKind);    \
	AT(copy_record, source_memory, theirs, srcKind); \
	AT(copy_record, destination_memory, theirs, dstKind)

KERNEL(CUpti_ActivityKernel8);
KERNEL(CUpti_ActivityKernel9);
#if CUPTI_API_VERSION >= 130000
KERNEL(CUpti_ActivityKernel10);
#endif
COPY(CUpti_ActivityMemcpy5, local);
COPY(CUpti_ActivityMemcpy6, local);
COPY(CUpti_ActivityMemcpyPtoP4, peer);
MOVES(CUpti_ActivityMemset4, local);

AT(call_data, site, CUpti_CallbackData, callbackSite);
AT(call_data, result, CUpti_CallbackData, functionReturnValue);
AT(call_data, kernel, CUpti_CallbackData, symbolName);
AT(call_data, correlation, CUpti_CallbackData, correlationId);
AT(resource_data, graph, CUpti_ResourceData, resourceDescriptor);
AT(graph_data, graph, CUpti_GraphData, graph);
AT(graph_data, node, CUpti_GraphData, node);
AT(graph_data, original_node, CUpti_GraphData, originalNode);
AT(graph_data, executable, CUpti_GraphData, graphExec);

SAME(RESULT_HAS_SUBSCRIBER, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
SAME(FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
SAME(MEMORY_PAGEABLE, CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE);
SAME(SITE_ENTER, CUPTI_API_ENTER);
SAME(KIND_COPY, CUPTI_ACTIVITY_KIND_MEMCPY);
SAME(KIND_SET, CUPTI_ACTIVITY_KIND_MEMSET);
SAME(KIND_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
SAME(KIND_PEER_COPY, CUPTI_ACTIVITY_KIND_MEMCPY2);
SAME(DOMAIN_DRIVER, CUPTI_CB_DOMAIN_DRIVER_API);
SAME(DOMAIN_RUNTIME, CUPTI_CB_DOMAIN_RUNTIME_API);
SAME(DOMAIN_RESOURCE, CUPTI_CB_DOMAIN_RESOURCE);
SAME(NODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED);
SAME(GRAPH_INSTANTIATED, CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATED);
SAME(NODE_CLONED, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED);
SAME(ATTRIBUTE_CLOCK_KHZ, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
SAME(ATTRIBUTE_MULTIPROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME(ATTRIBUTE_MEMORY_CLOCK_KHZ, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
SAME(ATTRIBUTE_BUS_BITS, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
SAME(ATTRIBUTE_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME(ATTRIBUTE_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
