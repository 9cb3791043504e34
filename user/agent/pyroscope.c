#include "agent/pyroscope.h"

#include <endian.h>
#include <openssl/evp.h>

#include "base/proc.h"
#include "report/json_value.h"
#include "report/report.h"

/* By default, Pyroscope refuses a profile of over 16,000 samples, or of over 2 MB once unzipped. */
#define MAX_SAMPLES 8000
#define MAX_UNZIPPED_BYTES 1500000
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

/* A gzip file ends with the size of what it holds. */
static uint32_t unzipped_bytes(const char *zipped, size_t size_bytes)
{
	uint32_t size;

	memcpy(&size, zipped + size_bytes - sizeof(size), sizeof(size));
	return le32toh(size);
}

/* In base64, or NULL if there is none. The stacks that do not fit are summed as one. */
static char *encode_profile(const struct profile *profile, struct report_options options)
{
	/* A command line can hold a secret. */
	options.title = "opscope agent";
	for (options.top = MAX_SAMPLES;; options.top /= 2) {
		scoped(memory) char *zipped = NULL;
		size_t size_bytes;
		FILE *out = open_memstream(&zipped, &size_bytes);
		char *encoded;

		report_write(out, &pprof_format, profile, &options, &(struct error){});
		fclose(out);
		if (!size_bytes)
			return NULL;
		if (unzipped_bytes(zipped, size_bytes) > MAX_UNZIPPED_BYTES && options.top > 1)
			continue;
		encoded = xmalloc(howmany(size_bytes, 3) * 4 + 1);
		EVP_EncodeBlock((uint8_t *)encoded, (uint8_t *)zipped, (int)size_bytes);
		return encoded;
	}
}

static cJSON *list_of_one(cJSON *item)
{
	cJSON *list = cJSON_CreateArray();

	cJSON_AddItemToArray(list, item);
	return list;
}

static void add_request(request_vec *requests, const cJSON *common, const struct profile *profile,
			const char *name, struct report_options options)
{
	scoped(memory) char *encoded = encode_profile(profile, options);
	scoped(json) cJSON *request = NULL;
	cJSON *labels, *sample;
	char id[37];

	if (!encoded)
		return;
	proc_read(id, sizeof(id), "/proc/sys/kernel/random/uuid");
	labels = cJSON_Duplicate(common, true);
	add_label(labels, "__name__", name);
	add_label(labels, "pool", options.metric == METRIC_LIVE ? pool_name(options.pool) : "");
	sample = JSON_OBJECT({ "ID", cJSON_CreateString(id) },
			     { "rawProfile", cJSON_CreateString(encoded) });
	request = JSON_OBJECT(
		{ "series", list_of_one(JSON_OBJECT({ "labels", labels },
						    { "samples", list_of_one(sample) })) });
	vec_push(requests, cJSON_PrintUnformatted(request));
}

request_vec pyroscope_requests(const struct profile *profile,
			       const struct container_labels *container,
			       const struct push_settings *settings)
{
	scoped(json) cJSON *labels = labels_of(profile, container, settings);
	request_vec requests = {};

	if (profile->cpu.samples)
		add_request(&requests, labels, profile, "process_cpu",
			    (struct report_options){ .metric = METRIC_CPU });
	if (profile->waits.sites.count)
		add_request(&requests, labels, profile, "block",
			    (struct report_options){ .metric = METRIC_WAIT });
	for (int pool = 0; pool < POOL_KINDS; pool++) {
		if (profile->memory.pools[pool].sites.count)
			add_request(&requests, labels, profile, "memory",
				    (struct report_options){ .metric = METRIC_LIVE, .pool = pool });
	}
	return requests;
}
