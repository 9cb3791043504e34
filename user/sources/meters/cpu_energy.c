/* The energy of the CPU packages and of memory, from RAPL. It is the whole host's. */
#include "host/rapl.h"
#include "sources/meters/meters.h"

static int rapl_load(struct source *source, struct error *err)
{
	scoped(vec) rapl_zone_vec zones = rapl_zones();

	vec_for_each(zone, &zones)
		meters_add(source, zone->name, zone->path,
			   (struct meter){ QUANTITY_CPU_MICROJOULES, .wraps_at = zone->wraps_at });
	if (!((struct meter_source *)source)->meters.count)
		return source_decline(source, CAVEAT_NO_RAPL);
	return 0;
}

const struct source_ops rapl_ops = {
	.purpose = "the energy of the host's CPUs and memory",
	.size_bytes = sizeof(struct meter_source),
	.is_optional = true,
	.load = rapl_load,
	.set_active = meters_set_active,
	.flush = meters_flush,
	.destroy = meters_destroy,
};
