#include "analysis/diff_verdict.h"

#include <ctype.h>

#include "analysis/labels.h"
#include "base/text.h"

#define MAX_PARTS 3
#define MIN_PART_SHARE 0.1    /* of the change, for a part to be named */
#define MAX_REST_SHARE 0.02   /* of a function's change, for all of it to be one line's */
#define MIN_LOST_CHANGE 0.005 /* for lost time to be mentioned */

/* The work of one kind in one function. An edit moves lines, so it is functions that compare. */
struct part {
	double change_ns;
	double line_change_ns; /* of the line that changed most, the way that the whole did */
	const char *line;
};

struct line {
	struct part *part;
	double change_ns;
};

struct parts {
	struct table by_function;
	struct table lines;
	double change_ns;
};

static void add_piece(struct parts *parts, const struct profile *profile, const struct piece *piece,
		      double change_ns)
{
	const struct frame *frame = &profile->dictionary.frames.items[piece->frame];
	const char *kind = path_kind_name(piece->key.kind);
	scoped(memory) char *label =
		piece->frame ? label_frame(profile, frame, true) : xstrdup("no line");
	scoped(memory) char *line_key = concat(kind, " at ", label, NULL);
	scoped(memory) char *part_key = concat(
		kind, " ", profile_string(profile, frame->function), " ",
		frame->kind == FRAME_PYTHON ? profile_string(profile, frame->module) : "", NULL);
	struct line *line =
		table_get_bytes(&parts->lines, line_key, strlen(line_key), sizeof(*line));

	line->part = table_get_bytes(&parts->by_function, part_key, strlen(part_key),
				     sizeof(struct part));
	line->change_ns += change_ns;
	line->part->change_ns += change_ns;
	parts->change_ns += change_ns;
}

static void add_side(struct parts *parts, const struct diff *diff, enum diff_side side)
{
	const struct profile *profile = diff->profiles[side];
	bool is_per_step = diff->time.basis == BASIS_STEPS;
	double scale =
		(side == AFTER ? 1 : -1) / (is_per_step ? (double)profile->steps.all.count : 1);

	vec_for_each(piece, &profile->path.pieces) {
		if (piece_is_work(piece) && !piece_is_lost(piece) &&
		    (!is_per_step || piece->key.phase != PHASE_NONE))
			add_piece(parts, profile, piece, scale * (double)piece->total_ns);
	}
}

static int compare_parts(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	return COMPARE(fabs(b->change_ns), fabs(a->change_ns)) ?: strcmp(a->line, b->line);
}

static void write_parts(FILE *out, const struct diff *diff)
{
	double sign = diff->time.own.share > 0 ? 1 : -1;
	scoped(vec) vec(struct part) largest = {};
	struct parts parts = {};

	add_side(&parts, diff, BEFORE);
	add_side(&parts, diff, AFTER);
	table_for_each(const struct line, line, &parts.lines) {
		if (sign * line->change_ns > line->part->line_change_ns) {
			line->part->line_change_ns = sign * line->change_ns;
			line->part->line = table_key(line);
		}
	}
	table_for_each(const struct part, part, &parts.by_function) {
		if (part->line && sign * part->change_ns > MIN_PART_SHARE * fabs(parts.change_ns))
			vec_push(&largest, *part);
	}
	vec_sort(&largest, compare_parts);
	for (size_t i = 0; i < MIN(largest.count, MAX_PARTS); i++) {
		const struct part *part = &largest.items[i];
		bool is_one_line =
			fabs(part->line_change_ns / fabs(part->change_ns) - 1) < MAX_REST_SHARE;

		fprintf(out, "%s %c%s %.120s%s",
			i ? "," : " On the critical path:", sign > 0 ? '+' : '-',
			figure_duration((uint64_t)fabs(part->change_ns)).text, part->line,
			is_one_line ? "" : " and in the rest of that function");
	}
	if (largest.count)
		fputc('.', out);
	table_clear(&parts.by_function);
	table_clear(&parts.lines);
}

const char *diff_name_basis(const struct diff *diff)
{
	return (const char *[]){ "a step's time", "the work",
				 "the elapsed time" }[diff->time.basis];
}

static void write_change(FILE *out, const struct diff *diff)
{
	const struct time_change *time = &diff->time;
	const char *basis = diff_name_basis(diff);

	fprintf(out, "%c%s changed by %+.1f%%", toupper(*basis), basis + 1, 100 * time->measured);
	if (!isnan(diff->memory_change))
		fprintf(out, ", and peak resident memory by %+.1f%%", 100 * diff->memory_change);
	if (time->basis == BASIS_STEPS)
		fputs(". Times are for each step, from the first to the last.", out);
	else
		fprintf(out, ". Times are for the whole of each recording, as %s.",
			time->why_whole);
	if (time->basis == BASIS_WORK)
		fputs(" The work leaves out start-up, idling and the profiler.", out);
}

static void write_noise(FILE *out, const struct diff *diff)
{
	const struct time_change *time = &diff->time;

	if (fabs(time->own.share - time->measured) >= MIN_LOST_CHANGE)
		fprintf(out,
			" Without the time lost to other programs and to probes, the change is "
			"%+.1f%%.",
			100 * time->own.share);
	if (time_change_is_noise(time))
		fprintf(out, " That is within the noise of %.1f%%.", 100 * time->own.noise);
	else if (diff->profiles[BEFORE]->path.lead && diff->profiles[AFTER]->path.lead)
		write_parts(out, diff);
}

char *diff_word_verdict(const struct diff *diff)
{
	const struct time_change *time = &diff->time;
	char *text = NULL;
	size_t size_bytes;
	FILE *out = open_memstream(&text, &size_bytes);

	if (!out)
		return xstrdup("");
	write_change(out, diff);
	if (time->why_unsound)
		fprintf(out, " That is no measure of speed, as %s.", time->why_unsound);
	else if (time->basis != BASIS_ELAPSED && !isnan(time->own.share))
		write_noise(out, diff);
	if (time->basis == BASIS_STEPS && time->wider.share > time->own.share + time->wider.noise)
		fprintf(out, " With the work outside of the steps, the change is %+.1f%%.",
			100 * time->wider.share);
	if (time->added_startup_ns)
		fprintf(out, " Start-up took %s longer.",
			figure_duration((uint64_t)time->added_startup_ns).text);
	if (time->is_path_partial)
		fputs(" A critical path is partial.", out);
	if (!profile_is_complete(diff->profiles[BEFORE]) ||
	    !profile_is_complete(diff->profiles[AFTER]))
		fputs(" A capture is incomplete.", out);
	fclose(out);
	return text;
}
