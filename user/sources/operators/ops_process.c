#include "sources/operators/ops_process.h"

struct link ops_process_attach(struct ops_prober *prober, const struct ops_process *traced,
			       struct image *image, const probe_point_vec *planned,
			       bool is_windowed)
{
	const struct link *known = links_find(traced->links, image);
	scoped(vec) probe_point_vec points = {};

	vec_for_each(point, planned) {
		union ops_cookie cookie = { .bits = point->cookie };
		const struct probed_function *function =
			cookie.function ? ops_function_at(&prober->planner, point)
					: &(struct probed_function){};
		bool is_moved = table_find(&traced->moved, &function->group);

		cookie.slot = traced->state - prober->states;
		cookie.generation = traced->generation;
		cookie.is_windowed = is_windowed;
		if (is_moved == is_windowed &&
		    !(function->traits & OPERATOR_IS_BACK_END && traced->facts.counts_back_ends))
			vec_push(&points,
				 { point->offset, cookie.bits, point->semaphore,
				   table_find(&prober->busy_groups, &function->group) != NULL });
	}
	if (!points.count)
		return (struct link){ image, .is_empty = true };
	return links_attach(prober->source,
			    (struct link_request){ .process = traced->process,
						   .image = image,
						   .points = &points,
						   .is_repeat = known && known->id });
}
