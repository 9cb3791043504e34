/*
 * The host's calls that launch, copy and wait. Each gets a slot with its thread, its times and the
 * id that CUPTI gives its work. A sample of them also passes a USDT site, where the recorder takes
 * a stack. So does each node that a graph captures.
 */
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "library.h"
#include "opscope.h"

#define MAX_CALLBACK_IDS 2048
/* Stacks are sampled as bpf/call_stacks.h does it, but here a call without one costs no trap. */
#define KINDS_OF_CALL 4096
#define FREE_STACKS 16
#define BURST_NS (2 * NS_PER_S)
#define NS_PER_DOUBLING (100 * NS_PER_MS)
#define MAX_DOUBLINGS 20

/* By how a function's name begins, after "cu" or "cuda". */
static const struct {
	const char *prefix;
	enum gpu_work work;
} functions[] = {
	{ "LaunchKernel", GPU_KERNEL },
	{ "LaunchCooperativeKernel", GPU_KERNEL },
	{ "GraphLaunch", GPU_GRAPH },
	{ "Memcpy", GPU_COPY },
	{ "Memset", GPU_SET },
	{ "CtxSynchronize", GPU_WAIT },
	{ "DeviceSynchronize", GPU_WAIT },
	{ "StreamSynchronize", GPU_WAIT },
	{ "EventSynchronize", GPU_WAIT },
};

static uint8_t works[DOMAIN_RUNTIME + 1][MAX_CALLBACK_IDS];
static _Atomic uint8_t stacks_taken[KINDS_OF_CALL];
static _Atomic uint64_t stacks_paid_until_ns;
static _Atomic uint32_t subscriptions;

/* The thread's outermost call. The runtime's calls the driver's, which has the same id. */
static __thread struct open_call {
	uint32_t subscription; /* in which it began, or 0 outside of a call */
	uint32_t domain;
	uint32_t id;
	uint32_t tid;
	uint64_t start_ns;
	uint64_t random;
	bool is_captured;
} open_call;

static enum gpu_work work_of(const char *name)
{
	name += strspn(name, "_");
	name += strncmp(name, "cuda", 4) == 0 ? 4 : strnlen(name, 2);
	for (size_t i = 0; i < COUNT_OF(functions); i++) {
		if (strncmp(name, functions[i].prefix, strlen(functions[i].prefix)) == 0)
			return functions[i].work;
	}
	return GPU_WORKS;
}

/* By name, so that the forms which each release adds are taken too. */
void calls_enable(void *subscriber)
{
	const char *name;

	subscriptions++;
	for (size_t i = 0; i < KINDS_OF_CALL; i++)
		stacks_taken[i] = 0;
	cupti.EnableCallback(true, subscriber, DOMAIN_RESOURCE, NODE_CREATED);
	cupti.EnableCallback(true, subscriber, DOMAIN_RESOURCE, NODE_CLONED);
	cupti.EnableCallback(true, subscriber, DOMAIN_RESOURCE, GRAPH_INSTANTIATED);
	for (uint32_t domain = DOMAIN_DRIVER; domain <= DOMAIN_RUNTIME; domain++) {
		for (uint32_t id = 1; id < MAX_CALLBACK_IDS; id++) {
			if (cupti.GetCallbackName(domain, id, &name) != 0 || !name ||
			    work_of(name) == GPU_WORKS)
				continue;
			works[domain][id] = work_of(name);
			cupti.EnableCallback(true, subscriber, domain, id);
		}
	}
}

/* Returns how many calls this one's stack would stand for, or 0 if it is to have none. */
static uint64_t stack_period(struct open_call *call, uint64_t kind, uint64_t time_ns)
{
	_Atomic uint8_t *taken = &stacks_taken[(kind * 0x9e3779b97f4a7c15 >> 32) % KINDS_OF_CALL];
	uint64_t paid_ns = stacks_paid_until_ns, doublings = 0;

	if (*taken < FREE_STACKS) {
		++*taken;
		return 1;
	}
	paid_ns = paid_ns > time_ns ? paid_ns : time_ns;
	if (paid_ns > time_ns + BURST_NS)
		doublings = (paid_ns - time_ns - BURST_NS) / NS_PER_DOUBLING;
	doublings = doublings < MAX_DOUBLINGS ? doublings : MAX_DOUBLINGS;
	call->random = call->random * 6364136223846793005 + 1442695040888963407;
	if ((call->random >> 33) % (1U << doublings))
		return 0;
	stacks_paid_until_ns = paid_ns + ring->stack_quota_ns;
	return 1U << doublings;
}

static void end_call(struct open_call *call, const struct call_data *data)
{
	struct device_slot slot = { .type = SLOT_CALL, .work = works[call->domain][call->id] };
	uint64_t time_ns = read_clock_ns(CLOCK_MONOTONIC), period;

	if (!call->tid)
		call->random = call->tid = syscall(SYS_gettid);
	slot.call = (typeof(slot.call)){ call->start_ns, time_ns, data->correlation, call->tid };
	if (slot.work == GPU_KERNEL && !awaits_buffer)
		awaits_buffer = true;
	if (OPSCOPE_IS_ON()) {
		period = stack_period(call,
				      slot.work == GPU_KERNEL ? (uintptr_t)data->kernel : call->id,
				      time_ns);
		if (period)
			OPSCOPE_SITE_("gpu_call", (uint64_t)data->correlation, period, 0UL);
		else
			slot.call.flags = GPU_IS_SKIPPED;
	}
	ring_put(&slot);
}

static void on_call(uint32_t domain, uint32_t id, const struct call_data *data)
{
	struct open_call *call = &open_call;
	bool is_open = call->subscription == subscriptions;
	bool is_same = is_open && call->domain == domain && call->id == id;

	if (data->site == SITE_ENTER && (!is_open || is_same)) {
		call->subscription = subscriptions;
		call->domain = domain;
		call->id = id;
		call->is_captured = false;
		call->start_ns = read_clock_ns(CLOCK_MONOTONIC);
	} else if (data->site != SITE_ENTER && is_same) {
		call->subscription = 0;
		if (!call->is_captured && (!data->result || *data->result == 0))
			end_call(call, data);
	}
}

static void put_graph(uint32_t id, uint32_t original)
{
	static __thread uint64_t last;

	if (id != original && last != ((uint64_t)id << 32 | original))
		ring_put(&(struct device_slot){ .type = SLOT_GRAPH, .graph = { id, original } });
	last = (uint64_t)id << 32 | original;
}

/* A node's id is its graph's and then its own number, which stays the same in a copy. */
static void on_graph(uint32_t event, const struct graph_data *data)
{
	uint64_t node, original_node;
	uint32_t graph, executable;

	if (event == NODE_CREATED) {
		/* A graph's launch may make nodes too, and still runs. */
		open_call.is_captured = works[open_call.domain][open_call.id] != GPU_GRAPH;
		if (OPSCOPE_IS_ON() && cupti.GetGraphNodeId(data->node, &node) == 0)
			OPSCOPE_SITE_("gpu_node", node, 1UL, 0UL);
	} else if (event == NODE_CLONED) {
		if (data->node && data->original_node &&
		    cupti.GetGraphNodeId(data->node, &node) == 0 &&
		    cupti.GetGraphNodeId(data->original_node, &original_node) == 0 &&
		    (uint32_t)node == (uint32_t)original_node)
			put_graph(node >> 32, original_node >> 32);
	} else if (cupti.GetGraphExecId && data->graph && data->executable &&
		   cupti.GetGraphId(data->graph, &graph) == 0 &&
		   cupti.GetGraphExecId(data->executable, &executable) == 0) {
		put_graph(executable, graph);
	}
}

void calls_on_callback(void *context, uint32_t domain, uint32_t id, const void *data)
{
	if (!ring)
		return;
	if (domain != DOMAIN_RESOURCE)
		on_call(domain, id, data);
	else if (((const struct resource_data *)data)->graph)
		on_graph(id, ((const struct resource_data *)data)->graph);
}
