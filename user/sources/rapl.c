/* The energy of the CPU packages and of memory, from RAPL. It is the whole host's. */
#include <glob.h>

#include "sources/meters.h"

static void add_zone(struct source *source, const char *directory)
{
	scoped(memory) char *path = concat(directory, "/energy_uj", NULL);
	scoped(memory) char *subject = NULL;
	char name[64], range[32];

	proc_read(name, sizeof(name), "%s/name", directory);
	proc_read(range, sizeof(range), "%s/max_energy_range_uj", directory);
	subject = string_printf("%.*s (%s)", (int)strcspn(name, "\n"), name, lbasename(directory));
	meters_add(
		source, subject, path,
		(struct meter){ QUANTITY_CPU_MICROJOULES, .wraps_at = strtoull(range, NULL, 10) });
}

/* AMD's CPUs have zones of the same name. */
static int rapl_load(struct source *source, struct error *err)
{
	glob_t zones = {};

	glob("/sys/class/powercap/intel-rapl:*", 0, NULL, &zones);
	for (size_t i = 0; i < zones.gl_pathc; i++)
		add_zone(source, zones.gl_pathv[i]);
	globfree(&zones);
	if (!((struct meter_source *)source)->meters.count)
		return error_set(err, -ENODEV, "no energy counters in /sys/class/powercap");
	return 0;
}

const struct source_ops rapl_ops = {
	.name = "rapl",
	.purpose = "the energy of the host's CPUs and memory",
	.size_bytes = sizeof(struct meter_source),
	.is_optional = true,
	.load = rapl_load,
	.set_active = meters_set_active,
	.flush = meters_flush,
	.destroy = meters_destroy,
};
