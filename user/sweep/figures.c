#include "sweep/figures.h"

#define EVERYWHERE ((1 << RESULT_FILES) - 1)
#define PERCENTILE(n, files)                                                             \
	{ "latency_p" #n "_ms", "p" #n " ms", UNIT_REAL, (files) | IN_PERFORMANCE },     \
		{ "latency_p" #n "_low_ms", "from", UNIT_REAL, IN_PERFORMANCE, DETAIL }, \
	{                                                                                \
		"latency_p" #n "_high_ms", "to", UNIT_REAL, IN_PERFORMANCE, DETAIL       \
	}

const struct figure_column figure_columns[] = {
	{ "cpus", "CPUs", UNIT_ID, EVERYWHERE },
	{ "memory", "Memory", UNIT_TEXT, EVERYWHERE },
	{ "gpu", "GPU", UNIT_TEXT, EVERYWHERE },
	{ "size", "Size", UNIT_TEXT, EVERYWHERE },
	{ "status", "Status", UNIT_TEXT, EVERYWHERE },
	{ "requests", "Requests", UNIT_COUNT, IN_PERFORMANCE, DETAIL },
	{ "errors", "Errors", UNIT_COUNT, IN_PERFORMANCE, DETAIL },
	PERCENTILE(50, IN_SUMMARY),
	PERCENTILE(90, 0),
	PERCENTILE(95, IN_SUMMARY),
	PERCENTILE(99, 0),
	{ "latency_mean_ms", "Mean ms", UNIT_REAL, IN_PERFORMANCE },
	{ "latency_min_ms", "Least ms", UNIT_REAL, IN_PERFORMANCE },
	{ "latency_max_ms", "Most ms", UNIT_REAL, IN_PERFORMANCE },
	{ "throughput_per_s", "A second", UNIT_REAL, IN_SUMMARY | IN_PERFORMANCE },
	{ "cold_start_ms", "Cold ms", UNIT_REAL, IN_SUMMARY | IN_PERFORMANCE, DETAIL },
	{ "ready_ms", "Ready ms", UNIT_REAL, IN_PERFORMANCE },
	{ "memory_limit_bytes", "Limit", UNIT_BYTES, IN_RESOURCES },
	{ "peak_memory_bytes", "Peak", UNIT_BYTES, IN_SUMMARY | IN_RESOURCES },
	{ "peak_memory_of", "Peak of", UNIT_TEXT, IN_RESOURCES },
	{ "cpu_ms_per_request", "CPU ms", UNIT_REAL, IN_SUMMARY | IN_RESOURCES, DETAIL },
	{ "throttled_ms_per_request", "Throttled ms", UNIT_REAL, IN_RESOURCES },
	{ "cpu_pressure_share", "CPU stalls", UNIT_SHARE, IN_RESOURCES },
	{ "memory_pressure_share", "Memory stalls", UNIT_SHARE, IN_RESOURCES },
	{ "io_pressure_share", "I/O stalls", UNIT_SHARE, IN_RESOURCES },
	{ "gpu_utilization", "GPU busy", UNIT_SHARE, IN_RESOURCES },
	{ "gpu_peak_memory_bytes", "GPU memory", UNIT_BYTES, IN_RESOURCES },
	{ "cycles_per_request", "Cycles", UNIT_COUNT, IN_RESOURCES },
	{ "instructions_per_request", "Instructions", UNIT_COUNT, IN_RESOURCES },
	{ "cache_misses_per_request", "Cache misses", UNIT_COUNT, IN_RESOURCES },
	{ "branch_misses_per_request", "Branch misses", UNIT_COUNT, IN_RESOURCES },
	{ "tlb_misses_per_request", "TLB misses", UNIT_COUNT, IN_RESOURCES },
	{ "idle_host_busy_share", "Host when idle", UNIT_SHARE, IN_RESOURCES },
	{ "cpu_joules_per_request", "CPU J", UNIT_REAL, IN_ENERGY },
	{ "gpu_joules_per_request", "GPU J", UNIT_REAL, IN_ENERGY },
	{ "idle_cpu_watts", "Idle CPU W", UNIT_REAL, IN_ENERGY },
	{ "idle_gpu_watts", "Idle GPU W", UNIT_REAL, IN_ENERGY },
	{ "socket_p50_ms", "Socket p50 ms", UNIT_REAL, IN_NETWORK },
	{ "socket_p99_ms", "Socket p99 ms", UNIT_REAL, IN_NETWORK },
	{ "bytes_in_per_request", "Bytes in", UNIT_REAL, IN_NETWORK },
	{ "bytes_out_per_request", "Bytes out", UNIT_REAL, IN_NETWORK },
	{ "packets_in_per_request", "Packets in", UNIT_REAL, IN_NETWORK },
	{ "packets_out_per_request", "Packets out", UNIT_REAL, IN_NETWORK },
	{ "finding", "Finding", UNIT_TEXT, IN_SUMMARY },
	{ "detail", "Detail", UNIT_TEXT, IN_SUMMARY, DETAIL },
	{ "first_token_p50_ms", "First token p50 ms", UNIT_REAL, IN_GENERATION },
	{ "first_token_p95_ms", "p95 ms", UNIT_REAL, IN_GENERATION },
	{ "tokens_per_s", "Later tokens a second", UNIT_REAL, IN_GENERATION },
	{ "kind", "Kind", UNIT_TEXT, IN_PATH },
	{ "line", "Line", UNIT_TEXT, IN_PATH },
	{ "ms_per_request", "ms", UNIT_REAL, IN_PATH },
	{ "share", "Share", UNIT_SHARE, IN_PATH },
	{},
};

void result_set(cJSON *result, const char *key, double value)
{
	cJSON_DeleteItemFromObjectCaseSensitive(result, key);
	if (isfinite(value))
		cJSON_AddNumberToObject(result, key, value);
}

void result_set_text(cJSON *result, const char *key, const char *text)
{
	scoped(memory) char *valid = text_as_utf8(text, strlen(text));

	cJSON_DeleteItemFromObjectCaseSensitive(result, key);
	cJSON_AddStringToObject(result, key, valid);
}

double result_number(const cJSON *result, const char *key)
{
	return cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(result, key));
}

const char *result_text(const cJSON *result, const char *key)
{
	return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(result, key)) ?: "";
}
