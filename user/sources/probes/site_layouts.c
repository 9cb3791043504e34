#include "sources/probes/site_layouts.h"

#include <bpf/bpf.h>

#include "sources/services.h"

uint16_t site_layout_id(struct source *source, const struct site_layout *layout)
{
	struct table *ids = &source->services->site_layouts;
	const uint16_t *known = table_find(ids, layout);
	uint32_t id = table_count(ids) + 1;

	if (known)
		return *known;
	if (bpf_map_update_elem(source_shared_map(source, "shared_layouts"), &id, layout,
				BPF_ANY) != 0)
		return 0;
	*table_get(ids, layout, uint16_t) = id;
	return id;
}

bool site_layouts_admit(struct source *source, const struct placed_function *placed,
			const char *name, const struct image *image)
{
	if (!placed->is_placed && placed->needs_hook_zone)
		source_caveat(source, CAVEAT_NEEDS_FIRST_BYTES, .name = name, .file = image->name);
	else if (!placed->is_placed)
		source_caveat(source, CAVEAT_NO_SAFE_SITE, .name = name, .file = image->name);
	vec_for_each(site, &placed->sites) {
		if (!site_layout_id(source, &site->layout)) {
			source_caveat(source, CAVEAT_TOO_MANY_LAYOUTS, .file = image->name,
				      .number = MAX_SITE_LAYOUTS);
			return false;
		}
	}
	return placed->is_placed;
}

uint64_t marker_cookie(struct source *source, const struct site_layout *layout,
		       struct marker_argument argument)
{
	union marker_cookie cookie = { .bits = 0 };

	cookie.layout = site_layout_id(source, layout);
	cookie.argument = argument;
	return cookie.bits;
}

void site_layouts_add_markers(struct source *source, probe_point_vec *points,
			      const struct placed_function *placed, struct marker_argument argument)
{
	vec_for_each(site, &placed->sites)
		vec_push(points, { site->address + placed->to_file_offset,
				   marker_cookie(source, &site->layout, argument) });
}
