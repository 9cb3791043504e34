#include "agent/pyroscope.h"

#include <openssl/evp.h>

#include "base/proc.h"
#include "report/json_value.h"
#include "report/report.h"

/* By default, Pyroscope refuses a profile of over 16,000 samples or 4 MiB. */
#define MAX_SAMPLES 8000
#define SHORT_ID_LENGTH 12

/* Pyroscope refuses a label that comes twice, so the first of each name is kept. */
static void add_label(cJSON *labels, const char *name, const char *value)
{
	scoped(memory) char *valid = text_as_utf8(value, strlen(value));
	const cJSON *label;

	cJSON_ArrayForEach(label, labels) {
		if (strcmp(label->child->valuestring, name) == 0)
			return;
	}
	if (*value)
		cJSON_AddItemToArray(labels, JSON_OBJECT({ "name", cJSON_CreateString(name) },
							 { "value", cJSON_CreateString(valid) }));
}

static cJSON *labels_of(const struct profile *profile, const struct container_labels *container,
			const struct push_settings *settings)
{
	const char *host = profile_string(profile, profile->origins.items->host);
	scoped(memory) char *short_id = xstrndup(container->id, SHORT_ID_LENGTH);
	cJSON *labels = cJSON_CreateArray();

	vec_for_each(label, &settings->labels) {
		scoped(memory) char *name = xstrndup(*label, strcspn(*label, "="));

		add_label(labels, name, *label + strlen(name) + 1);
	}
	add_label(labels, "service_name",
		  settings->service
			  ?: (*container->pod ? container->pod
			      : *short_id     ? short_id
					      : host));
	add_label(labels, "host", host);
	add_label(labels, "container", container->id);
	add_label(labels, "namespace", container->namespace);
	add_label(labels, "pod", container->pod);
	/* Or Pyroscope takes allocations for running totals, and subtracts the last push's. */
	add_label(labels, "__delta__", "false");
	return labels;
}

/* The title is fixed, since a command line can hold a secret. */
static void add_series(cJSON *series, const cJSON *common, const struct profile *profile,
		       const char *name, struct report_options options)
{
	scoped(memory) char *encoded = NULL;
	scoped(memory) char *packed = NULL;
	size_t size_bytes;
	FILE *out = open_memstream(&packed, &size_bytes);
	struct error ignored;
	cJSON *labels, *samples;
	char id[37];

	options.top = MAX_SAMPLES;
	options.title = "opscope agent";
	report_write(out, &pprof_format, profile, &options, &ignored);
	fclose(out);
	if (!size_bytes)
		return;
	encoded = xmalloc(howmany(size_bytes, 3) * 4 + 1);
	EVP_EncodeBlock((uint8_t *)encoded, (uint8_t *)packed, (int)size_bytes);
	proc_read(id, sizeof(id), "/proc/sys/kernel/random/uuid");
	labels = cJSON_Duplicate(common, true);
	add_label(labels, "__name__", name);
	add_label(labels, "pool", options.metric == METRIC_LIVE ? pool_name(options.pool) : "");
	samples = cJSON_CreateArray();
	cJSON_AddItemToArray(samples, JSON_OBJECT({ "ID", cJSON_CreateString(id) },
						  { "rawProfile", cJSON_CreateString(encoded) }));
	cJSON_AddItemToArray(series, JSON_OBJECT({ "labels", labels }, { "samples", samples }));
}

char *pyroscope_request(const struct profile *profile, const struct container_labels *container,
			const struct push_settings *settings)
{
	scoped(json) cJSON *labels = labels_of(profile, container, settings);
	cJSON *series = cJSON_CreateArray();
	scoped(json) cJSON *request = JSON_OBJECT({ "series", series });

	if (profile->cpu.samples)
		add_series(series, labels, profile, "process_cpu",
			   (struct report_options){ .metric = METRIC_CPU });
	if (profile->waits.sites.count)
		add_series(series, labels, profile, "block",
			   (struct report_options){ .metric = METRIC_WAIT });
	for (int pool = 0; pool < POOL_KINDS; pool++) {
		if (profile->memory.pools[pool].sites.count)
			add_series(series, labels, profile, "memory",
				   (struct report_options){ .metric = METRIC_LIVE, .pool = pool });
	}
	return series->child ? cJSON_PrintUnformatted(request) : NULL;
}
