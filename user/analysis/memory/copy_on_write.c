#include "analysis/memory/copy_on_write.h"

#include "analysis/stacks/places.h"

struct copier {
	struct table by_stack; /* bytes */
	uint64_t live_bytes;
	uint64_t first_ns;
	uint64_t end_ns; /* or 0 */
};

/* An exec or an exit gives the copies back. */
void copy_on_write_add(struct copy_on_write *copies, const struct record *record)
{
	struct copier *copier = table_find(&copies->by_process, &record->process);

	if (record->type == RECORD_COPY) {
		copier = copier ?: table_get(&copies->by_process, &record->process, struct copier);
		copier->first_ns = copier->first_ns ?: record->time_ns;
		*table_get(&copier->by_stack, &(uint32_t){ record->copy.stack }, uint64_t) +=
			record->copy.bytes;
		copier->live_bytes += record->copy.bytes;
		copies->live_bytes += record->copy.bytes;
		if (copies->live_bytes > copies->peak_bytes) {
			copies->peak_bytes = copies->live_bytes;
			copies->peak_ns = record->time_ns;
		}
	} else if (copier && !copier->end_ns) {
		copies->live_bytes -= copier->live_bytes;
		copier->end_ns = record->time_ns;
	}
}

static int compare_lines(const void *left, const void *right)
{
	const struct copying_line *a = left, *b = right;

	return FIRST_OF(COMPARE(b->bytes, a->bytes), COMPARE(a->process, b->process),
			COMPARE(a->frame, b->frame));
}

static void list_lines(struct copy_on_write *copies, const struct copier *copier,
		       const struct dictionary *dictionary)
{
	scoped(table) struct table lines = {};

	table_for_each(const uint64_t, bytes, &copier->by_stack) {
		uint32_t stack = *(const uint32_t *)table_key(bytes);
		uint32_t frame = place_frame(dictionary, stack);
		struct copying_line *line = table_get(&lines, &frame, struct copying_line);

		line->frame = frame;
		line->bytes += *bytes;
		if (*bytes > line->stack_bytes) {
			line->stack = stack;
			line->stack_bytes = *bytes;
		}
	}
	table_for_each(struct copying_line, line, &lines) {
		line->process = *(const uint64_t *)table_key(copier);
		line->is_at_peak = copier->first_ns <= copies->peak_ns &&
				   (!copier->end_ns || copier->end_ns >= copies->peak_ns);
		vec_push(&copies->rows, *line);
	}
}

void copy_on_write_finish(struct copy_on_write *copies, const struct dictionary *dictionary)
{
	table_for_each(const struct copier, copier, &copies->by_process)
		list_lines(copies, copier, dictionary);
	vec_sort(&copies->rows, compare_lines);
}

void copy_on_write_cleanup(struct copy_on_write *copies)
{
	table_for_each(struct copier, copier, &copies->by_process)
		table_clear(&copier->by_stack);
	table_clear(&copies->by_process);
	vec_free(&copies->rows);
}
