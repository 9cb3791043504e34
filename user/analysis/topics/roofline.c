/* Each operator against the most that the machine could compute or move. */
#include "analysis/topics/describe.h"

static void fill_point(struct field *row, const void *item)
{
	const struct roofline_point *point = item;

	put_string(row, "name", point->row->name);
	put_string(row, "shape", point->shape);
	put_status(row, "status", MAX(row->status, point->row->status));
	put_ns(row, "total_ns", point->sums->total_ns);
	put_real(row, "flops_per_byte", point->sums->flops / point->sums->bytes);
	put_work(row, point->sums);
	put_real(row, "peak_gflops_per_s", point->roof_gflops);
	put_real(row, "peak_gb_per_s", point->roof_gb);
	put_text(row, "memory_level", memory_level_name(point->level));
	put_share(row, "efficiency", point->efficiency);
	put_text(row, "bound", bound_name(point->bound));
	put_text(row, "reason", point->reason);
}

static void describe(struct field *root, const struct profile *profile)
{
	const struct roofline *roofline = &profile->roofline;
	struct field *group;

	put_text(root, "roofline_reason", roofline->reason);
	if (!roofline->points.count) {
		measured_by(SOURCE_OPS, put_null(root, "roofline"));
		return;
	}
	/* The roofs come from a short benchmark, and from a guess at the number of threads. */
	group = put_group(root, "roofline");
	put_status(group, "status", STATUS_ESTIMATED);
	put_count(group, "threads", roofline->threads);
	put_real(group, "peak_gflops_per_s", roofline->gflops);
	put_real(group, "peak_gb_per_s", roofline->gb);
	put_table(group, "points", fill_point, &roofline->points);
}

const struct topic roofline_topic = {
	"Roofline",
	VIEWS({ "roofline", "Roofline", "roofline.points.*", 0,
		COLUMNS({ "name", "Operator" }, { "shape", "Shape" }, { "total_ns", "Total" },
			{ "flops_per_byte", "FLOP/B" }, WORK_COLUMNS, { "efficiency", "Of roof" },
			{ "bound", "Bound by" }) }),
	.describe = describe,
};
