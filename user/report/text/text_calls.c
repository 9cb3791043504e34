/* The text report's parts on I/O, the GPU, and what counters read. */
#include <math.h>

#include "report/text/text_page.h"

#define NOTABLE_PERCENT 2 /* of the recording */

void text_write_io(const struct page *page)
{
	const struct profile *profile = page->profile;
	const char *layout = "  %9s %9s %9s %9s %7s  ";
	size_t shown = 0;

	vec_for_each(row, &profile->calls.groups[CALLS_FILE]) {
		const struct call_group *file = *row;
		const struct call_sum *faults =
			call_group_operation(file, &profile->dictionary, "major_fault");

		if (page->options->top ? shown == page->options->top
				       : shown == SIDE_ROWS - 1 ||
						 file->sum.total_ns < profile->duration_ns / 100 *
									      NOTABLE_PERCENT)
			break;
		/* What waits for a pipe or a terminal is among the waits. */
		if (!page->options->top && file->file_type != FILE_TYPE_REGULAR &&
		    file->file_type != FILE_TYPE_SOCKET)
			continue;
		if (!shown++)
			end_with(page,
				 fprintf(page->out, layout, "in I/O", "read", "written", "calls",
					 "faults"),
				 "file");
		end_with(page,
			 fprintf(page->out, layout, figure_duration(file->sum.total_ns).text,
				 figure_bytes(
					 call_group_operation(file, &profile->dictionary, "read")
						 ->bytes)
					 .text,
				 figure_bytes(
					 call_group_operation(file, &profile->dictionary, "write")
						 ->bytes)
					 .text,
				 figure_count(file->sum.calls - faults->calls).text,
				 figure_count(faults->calls).text),
			 profile_string(profile, file->subject));
	}
}

static void write_groups(const struct page *page, enum call_kind kind, const char *what,
			 size_t by_default)
{
	const struct profile *profile = page->profile;

	for (size_t i = 0;
	     i < report_rows(page->options, profile->calls.groups[kind].count, by_default); i++) {
		const struct call_group *group = profile->calls.groups[kind].items[i];
		scoped(memory) char *name = concat(profile_string(profile, group->name),
						   group->name && group->subject ? " " : "",
						   profile_string(profile, group->subject), NULL);

		end_with(page,
			 fprintf(page->out, "  %9s %11s %7s %9s  %-10s ",
				 figure_duration(group->sum.total_ns).text,
				 figure_count(group->sum.calls).text,
				 group->sum.errors ? figure_count(group->sum.errors).text : "",
				 group->sum.bytes && !group->sum.unsized
					 ? figure_bytes(group->sum.bytes).text
					 : "",
				 what),
			 name);
	}
}

void text_write_gpu(const struct page *page)
{
	const struct call_sum *totals = page->profile->calls.totals;

	if (!totals[CALLS_IOCTL].calls && !totals[CALLS_LAUNCH].calls &&
	    !totals[CALLS_COPY].calls && !totals[CALLS_SYNC].calls)
		return;
	fprintf(page->out,
		"\nGPU, by time on the host, which is not the device's\n  %9s %11s %7s %9s\n",
		"host time", "calls", "failed", "bytes");
	write_groups(page, CALLS_LAUNCH, "launch", SIDE_ROWS);
	write_groups(page, CALLS_COPY, "copy", SIDE_ROWS - 1);
	write_groups(page, CALLS_SYNC, "wait", 1);
	write_groups(page, CALLS_BLAS, "cuBLAS", 1);
	write_groups(page, CALLS_COLLECTIVE, "NCCL", 1);
	write_groups(page, CALLS_FENCE_WAIT, "fence wait", 1);
	write_groups(page, CALLS_IOCTL, "ioctl", totals[CALLS_LAUNCH].calls ? 1 : SIDE_ROWS);
}

void text_write_readings(const struct page *page)
{
	const struct profile *profile = page->profile;
	double per_cycle = profile_instructions_per_cycle(profile);

	if (isfinite(per_cycle))
		fprintf(page->out, "Instructions a cycle: %.2f\n", per_cycle);
	for (enum quantity quantity = QUANTITY_CPU_MICROJOULES;
	     quantity <= QUANTITY_GPU_MICROJOULES; quantity++) {
		const struct reading *energy = readings_greatest(&profile->readings, quantity);

		if (energy)
			end_with(page,
				 fprintf(page->out,
					 "Energy, of all that ran on it: %.1f J, at %.1f W, in %s",
					 (double)energy->total / 1e6, reading_per_ns(energy) * 1e3,
					 quantity == QUANTITY_GPU_MICROJOULES ? "GPU " : ""),
				 profile_string(profile, energy->subject));
	}
}
