#include "sweep/scaling.h"

#include "analysis/labels.h"
#include "analysis/stacks/places.h"
#include "sweep/manifest.h"

#define MIN_PART_SHARE 0.02
/* Scaling has stopped where added CPUs save less than this much of what they could. */
#define MIN_EFFICIENCY 0.6
/* A path explains a latency only if it is about as long, as it is not where requests queue. */
#define MAX_MISMATCH 1.4
/* Of the time that should have gone, a line is named only if it kept this much. */
#define MIN_BLAME_SHARE 0.3

struct part {
	enum path_kind kind;
	uint32_t frame;
	double total_ns;
};

/* The runner's own line is the same for all of a model, so there the library's says more. */
static uint32_t frame_of(const struct dictionary *dictionary, const struct piece *piece,
			 bool is_model)
{
	for (uint32_t stack = piece->key.stack; is_model && stack;
	     stack = dictionary_caller(dictionary, stack)) {
		if (dictionary_top(dictionary, stack)->kind == FRAME_PYTHON)
			return dictionary->stacks.items[stack].frame;
	}
	return piece->frame;
}

static void add_part(struct table *parts, const struct dictionary *dictionary, struct part added)
{
	struct {
		struct frame line;
		uint32_t kind;
	} key = { place_line_of(dictionary, added.frame), added.kind };
	struct part *part = table_get(parts, &key, struct part);

	added.total_ns += part->total_ns;
	*part = added;
}

static int compare_parts(const void *left, const void *right)
{
	return COMPARE(((const struct part *)right)->total_ns,
		       ((const struct part *)left)->total_ns);
}

/* A command's start-up is in its latency, so it is a part, but one with no line. */
cJSON *scaling_parts_of(const struct profile *profile, const struct plan *plan)
{
	const struct dictionary *dictionary = &profile->dictionary;
	scoped(table) struct table by_line = {};
	scoped(table) struct table main_parts = {};
	scoped(vec) vec(struct part) parts = {};
	cJSON *list = cJSON_CreateArray();
	double total_ns = 0;

	vec_for_each(piece, &profile->path.pieces) {
		if (!piece_is_work(piece) && piece->key.kind != PATH_STARTUP)
			continue;
		add_part(&by_line, dictionary,
			 (struct part){ piece->key.kind,
					piece_is_work(piece)
						? frame_of(dictionary, piece, plan->model)
						: 0,
					(double)piece->total_ns });
		total_ns += (double)piece->total_ns;
	}
	table_for_each(const struct part, part, &by_line)
		add_part(
			&main_parts, dictionary,
			(struct part){ part->kind,
				       part->total_ns < total_ns * MIN_PART_SHARE ? 0 : part->frame,
				       part->total_ns });
	table_for_each(const struct part, part, &main_parts)
		vec_push(&parts, *part);
	vec_sort(&parts, compare_parts);
	vec_for_each(part, &parts) {
		scoped(memory) char *line = part->frame ? label_line(profile, part->frame) : NULL;
		cJSON *row = cJSON_CreateObject();

		result_set_text(row, "kind", path_kind_name(part->kind));
		result_set_text(row, "line", line ?: "");
		result_set(row, "ms_per_request",
			   part->total_ns / NS_PER_MS / (plan->url ? plan->repeat : 1));
		result_set(row, "share", part->total_ns / total_ns);
		cJSON_AddItemToArray(list, row);
	}
	return list;
}

static bool has_same(const cJSON *one, const cJSON *other, const char *key)
{
	return strcmp(result_text(one, key), result_text(other, key)) == 0;
}

/* The measured cell that differs from this one only by having the next fewer CPUs, or NULL. */
static const cJSON *cell_before(const cJSON *cells, const cJSON *cell)
{
	const cJSON *other, *found = NULL;

	cJSON_ArrayForEach(other, cells) {
		double cpus = result_number(other, "cpus");

		if (cpus < result_number(cell, "cpus") &&
		    (!found || cpus > result_number(found, "cpus")) &&
		    isfinite(result_number(other, "latency_p50_ms")) &&
		    has_same(other, cell, "size") && has_same(other, cell, "memory") &&
		    has_same(other, cell, "gpu"))
			found = other;
	}
	return found;
}

/* What is left of a time that is shared perfectly among the added CPUs. */
static double ideal_share(const cJSON *before, const cJSON *after)
{
	return result_number(before, "cpus") / result_number(after, "cpus");
}

/* Even at the kindest ends of the two intervals. A cell timed once has none, and gives false. */
static bool has_stopped(const cJSON *before, const cJSON *after)
{
	double was_ms = result_number(before, "latency_p50_high_ms");
	double is_ms = result_number(after, "latency_p50_low_ms");

	return was_ms - is_ms < MIN_EFFICIENCY * was_ms * (1 - ideal_share(before, after));
}

/* Of the parts that are like this one in kind, and perhaps in line. With NULL, of all. */
static double time_ms(const cJSON *cell, const cJSON *like, bool by_line)
{
	const cJSON *parts = member(cell, "path"), *part;
	double sum_ms = 0;

	cJSON_ArrayForEach(part, parts) {
		if (!like ||
		    (has_same(part, like, "kind") && (!by_line || has_same(part, like, "line"))))
			sum_ms += result_number(part, "ms_per_request");
	}
	return sum_ms;
}

static bool path_fits_latency(const cJSON *cell)
{
	return fabs(log(time_ms(cell, NULL, false) / result_number(cell, "latency_p50_ms"))) <=
	       log(MAX_MISMATCH);
}

static double excess_ms(const cJSON *before, const cJSON *after, const cJSON *like, bool by_line)
{
	return time_ms(after, like, by_line) -
	       time_ms(before, like, by_line) * ideal_share(before, after);
}

/* The part that kept most of the time that should have gone, if it kept enough; or NULL. */
static const cJSON *find_culprit(const cJSON *before, const cJSON *after, bool by_line)
{
	double most_ms = fmax(excess_ms(before, after, NULL, false), 0) * MIN_BLAME_SHARE;
	const cJSON *parts = member(after, "path"), *part, *found = NULL;

	cJSON_ArrayForEach(part, parts) {
		if ((!by_line || *result_text(part, "line")) &&
		    excess_ms(before, after, part, by_line) > most_ms) {
			most_ms = excess_ms(before, after, part, by_line);
			found = part;
		}
	}
	return found;
}

static char *name_cause(const cJSON *before, const cJSON *after)
{
	const cJSON *line = find_culprit(before, after, true);
	const cJSON *part = line ?: find_culprit(before, after, false);
	double was_ms = time_ms(before, part, line);
	bool was_small = line && !was_ms;

	if (!part || !path_fits_latency(before) || !path_fits_latency(after))
		return xstrdup(member(after, "path") ? " The profiled runs do not show why." : "");
	return string_printf(
		" What did not shrink with them is %s%s%s, from %s%s ms to %s.",
		result_text(part, "kind"), line ? " at " : ", over many lines",
		line ? result_text(line, "line") : "", was_small ? "under " : "",
		figure_of(was_small ? time_ms(before, NULL, false) * MIN_PART_SHARE : was_ms,
			  UNIT_REAL)
			.text,
		figure_of(time_ms(after, part, line), UNIT_REAL).text);
}

char *scaling_explain(const cJSON *cells, const cJSON *cell)
{
	const cJSON *before = cell_before(cells, cell);
	scoped(memory) char *cause = NULL;
	double was_ms;

	if (!before || !has_stopped(before, cell))
		return NULL;
	for (const cJSON *later = before, *earlier; (earlier = cell_before(cells, later));
	     later = earlier) {
		if (has_stopped(earlier, later))
			return NULL;
	}
	was_ms = result_number(before, "latency_p50_ms");
	cause = name_cause(before, cell);
	return string_printf("Scaling stops at %s: it takes %s ms, and with %.0f CPUs %s, where %s "
			     "would be in proportion.%s",
			     result_text(before, "name"), figure_of(was_ms, UNIT_REAL).text,
			     result_number(cell, "cpus"),
			     figure_of(result_number(cell, "latency_p50_ms"), UNIT_REAL).text,
			     figure_of(was_ms * ideal_share(before, cell), UNIT_REAL).text, cause);
}
