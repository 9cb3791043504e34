#include "sources/probes/site_layouts.h"

#include <bpf/bpf.h>

uint16_t site_layout_id(struct source *source, const struct site_layout *layout)
{
	struct table *ids = &source->context->site_layouts;
	const uint16_t *known = table_find(ids, layout);
	uint32_t id = table_count(ids) + 1;

	if (known)
		return *known;
	if (bpf_map_update_elem(source_shared_map(source->context, "shared_layouts"), &id, layout,
				BPF_ANY) != 0)
		return 0;
	*table_get(ids, layout, uint16_t) = id;
	return id;
}

bool site_layouts_admit(struct source *source, const struct placed_function *placed,
			const char *name, const struct image *image)
{
	if (!placed->is_placed && placed->needs_hook_zone)
		source_caveat(source, STATUS_PARTIAL,
			      "%s in %s was not probed, as a probe in its first bytes would kill a "
			      "program that hooks it; --%s exact probes it",
			      name, image->name, source_flag(source));
	else if (!placed->is_placed)
		source_caveat(source, STATUS_PARTIAL,
			      "%s in %s was not probed: it has no safe instruction that each call "
			      "passes once",
			      name, image->name);
	vec_for_each(site, &placed->sites) {
		if (!site_layout_id(source, &site->layout)) {
			source_caveat(source, STATUS_PARTIAL,
				      "some functions of %s were left out, as there were over %d "
				      "kinds of site; probe fewer functions",
				      image->name, MAX_SITE_LAYOUTS);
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
