/* Pressure stalls: how long the target's cgroup, or the host, lacked a CPU, memory or I/O. */
#include "base/cgroup.h"
#include "sources/meters/meters.h"

static const char *const resources[] = { "cpu", "memory", "io" };

static int pressure_load(struct source *source, struct error *err)
{
	char text[256];

	if (proc_read(text, sizeof(text), "/proc/pressure/cpu") <= 0)
		return source_decline(source, CAVEAT_NO_PSI);
	return 0;
}

/* A command starts in the recorder's own. */
static char *directory_of_target(const struct config *config)
{
	if (config->cgroup)
		return xstrdup(config->cgroup);
	if (config->is_whole_host || config->pids.count > 1)
		return NULL;
	return cgroup_directory_of(config->pids.count ? (pid_t)config->pids.items[0] : getpid(),
				   NULL, NULL);
}

static bool add_resource(struct source *source, const char *directory, const char *resource)
{
	scoped(memory) char *path = directory ? string_printf("%s/%s.pressure", directory, resource)
					      : concat("/proc/pressure/", resource, NULL);

	meters_add(source, resource, path,
		   (struct meter){ QUANTITY_FULL_STALLED_NS, .line = "full",
				   .label = "total=", .unit = NS_PER_US });
	return meters_add(source, resource, path,
			  (struct meter){ QUANTITY_SOME_STALLED_NS, .line = "some",
					  .label = "total=", .unit = NS_PER_US });
}

static void pressure_set_active(struct source *source, bool active, uint64_t time_ns)
{
	scoped(memory) char *directory = NULL;
	bool is_cgroup;

	if (!active)
		return;
	directory = directory_of_target(source->context->config);
	is_cgroup = directory && strcmp(directory, CGROUP_ROOT) != 0;
	for (size_t i = 0; i < ARRAY_SIZE(resources); i++) {
		is_cgroup = is_cgroup && add_resource(source, directory, resources[i]);
		if (!is_cgroup)
			add_resource(source, NULL, resources[i]);
	}
	source_write(
		source, RECORD_PROPERTY, 0, 0,
		.property = { .section = PROPERTY_CONFIG,
			      .kind = PROPERTY_TEXT,
			      .key = source_string(source, "pressure_of"),
			      .value = source_string(source, is_cgroup ? directory : "host") });
}

const struct source_ops pressure_ops = {
	.purpose = "stalls for want of a CPU, memory or I/O",
	.size_bytes = sizeof(struct meter_source),
	.is_optional = true,
	.load = pressure_load,
	.set_active = pressure_set_active,
	.flush = meters_flush,
	.destroy = meters_destroy,
};
