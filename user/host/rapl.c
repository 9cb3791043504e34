#include "host/rapl.h"

#include <glob.h>

#include "base/proc.h"

/* AMD's CPUs have zones of the same name. */
rapl_zone_vec rapl_zones(void)
{
	rapl_zone_vec zones = {};
	glob_t found = {};

	glob("/sys/class/powercap/intel-rapl:*", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct rapl_zone *zone = vec_push(&zones, { "" });
		const char *directory = found.gl_pathv[i];
		char name[32];

		proc_read(name, sizeof(name), "%s/name", directory);
		snprintf(zone->name, sizeof(zone->name), "%.*s (%s)", (int)strcspn(name, "\n"),
			 name, lbasename(directory));
		snprintf(zone->path, sizeof(zone->path), "%s/energy_uj", directory);
		zone->wraps_at = proc_number("", "%s/max_energy_range_uj", directory);
	}
	globfree(&found);
	return zones;
}
