/* The text report's part on operators and steps. */
#include <math.h>

#include "report/text/text_page.h"

#define LAYOUT "  %9s %6s %9s %11s %9s %7s %6s  "
#define NOTABLE_OUTSIDE_SHARE 0.02

static struct figure if_timed(const struct operator_time *row, double ns)
{
	return row->timed_calls ? figure_duration((uint64_t)ns) : (struct figure){ "-" };
}

static struct figure rate(double value)
{
	struct figure figure = { "-" };

	if (isfinite(value))
		snprintf(figure.text, sizeof(figure.text), "%.*f", value < 10 ? 2 : value < 100,
			 value);
	return figure;
}

static void write_shapes(const struct page *page, const struct operator_time *row, size_t count)
{
	enum part_kind kind = row->parts[PART_SHAPE].count ? PART_SHAPE : PART_GRAPH_NODE;

	for (size_t i = 0; i < MIN(row->parts[kind].count, count); i++) {
		const struct operator_part *part = row->parts[kind].items[i];
		const struct call_sums *sums = &part->sums;

		end_with(page,
			 fprintf(page->out, LAYOUT "  ", "", "", if_timed(row, sums->total_ns).text,
				 figure_count((uint64_t)sums->calls).text, "",
				 rate(call_sums_rate(sums, sums->flops)).text,
				 rate(call_sums_rate(sums, sums->bytes)).text),
			 profile_string(page->profile,
					kind == PART_SHAPE ? part->shape : part->label));
	}
}

static void write_row(const struct page *page, const struct operator_time *row, size_t shapes)
{
	const struct call_sums *sums = &row->sums;
	scoped(memory) char *name = concat(profile_string(page->profile, row->name),
					   row->status == STATUS_EXACT	     ? ""
					   : row->status == STATUS_ESTIMATED ? " (est.)"
									     : " (partial)",
					   NULL);

	end_with(page,
		 fprintf(page->out, LAYOUT, if_timed(row, row->self_ns).text,
			 figure_percent(row->self_ns,
					row->timed_calls ? page->profile->operators.self_ns : 0)
				 .text,
			 if_timed(row, sums->total_ns).text,
			 figure_count((uint64_t)llround(sums->calls)).text,
			 if_timed(row, (double)row->p50_ns).text,
			 rate(call_sums_rate(sums, sums->flops)).text,
			 rate(call_sums_rate(sums, sums->bytes)).text),
		 name);
	write_shapes(page, row, shapes);
}

static void write_outside(const struct page *page)
{
	const struct outside *outside = &page->profile->outside;
	double sampled_ns = (double)page->profile->cpu.sampled_ns;
	const char *separator = ":";
	int used;

	if (!outside->is_known)
		return;
	used = fprintf(page->out, "Outside operators, %s of CPU time",
		       figure_percent((double)outside->sampled_ns, sampled_ns).text);
	for (int i = 0; i < OUTSIDE_KINDS; i++) {
		scoped(memory) char *part =
			string_printf(" %s %s", outside_kind_name(i),
				      figure_percent((double)outside->kind_ns[i], sampled_ns).text);

		if ((double)outside->kind_ns[i] < sampled_ns * NOTABLE_OUTSIDE_SHARE)
			continue;
		fputs(separator, page->out);
		separator = ",";
		if (used + strlen(part) + 2 > LINE_COLUMNS)
			used = fprintf(page->out, "\n ");
		used += fprintf(page->out, "%s", part) + 1;
	}
	fputc('\n', page->out);
}

static void write_slowest(const struct page *page, const struct steps *steps)
{
	static const char *const phrases[CAUSES] = {
		"in ",	   "sampled in ",	"collecting garbage",
		"blocked", "waiting for a CPU", "in probes"
	};

	for (size_t i = 0; i < report_rows(page->options, steps->differences.count, 1); i++) {
		const struct step_difference *cause = &steps->differences.items[i];
		int used = i ? fprintf(page->out, "    and ")
			     : fprintf(page->out, "  the slowest %s took %s more than the median: ",
				       figure_count(steps->slow_count).text,
				       figure_duration((uint64_t)(steps->slow_mean_ns -
								  steps->median_mean_ns))
					       .text);

		used += fprintf(page->out, "%s %s",
				figure_duration((uint64_t)(cause->slow_ns - cause->median_ns)).text,
				phrases[cause->cause]);
		end_with(page, used, profile_string(page->profile, cause->name));
	}
}

static void write_steps(const struct page *page)
{
	const struct steps *steps = &page->profile->steps;
	const struct step_set *set = steps->shown;

	if (!set)
		return;
	end_with(page,
		 fprintf(page->out, "Steps: %s, with p50 %s, p99 %s, longest %s; %s ",
			 figure_count(steps->all.count).text,
			 figure_duration(percentile_of(set->buckets, 50, set->min_ns, set->max_ns))
				 .text,
			 figure_duration(percentile_of(set->buckets, 99, set->min_ns, set->max_ns))
				 .text,
			 figure_duration(set->max_ns).text,
			 steps->wanted ? "calls of" : "inferred from"),
		 profile_string(page->profile, steps->marker.name));
	write_slowest(page, steps);
}

static void write_annotations(const struct page *page)
{
	const struct operators *operators = &page->profile->operators;
	size_t shown = 0;

	for (size_t i = 0; i < report_rows(page->options, operators->instants.count, SIDE_ROWS);
	     i++) {
		const struct operator_time *row = operators->instants.items[i];

		end_with(page,
			 fprintf(page->out, "Instant, %s%s times: ", row->status ? "about " : "",
				 figure_count((uint64_t)row->sums.calls).text),
			 profile_string(page->profile, row->name));
	}
	table_for_each(const struct counter, counter, &page->profile->gauges.counters) {
		if (shown++ < (page->options->top ?: SIDE_ROWS))
			end_with(page,
				 fprintf(page->out, "Counter, last seen at %g, from %g to %g: ",
					 counter->last.value, counter->least, counter->most),
				 profile_string(page->profile, counter->name));
	}
}

void text_write_operators(const struct page *page)
{
	const struct operators *operators = &page->profile->operators;
	const struct gauges *gauges = &page->profile->gauges;

	if (!profile_measured(page->profile, SOURCE_OPS))
		return;
	fprintf(page->out, "\nOperators: %s%s calls of %zu, taking %s",
		operators->status == STATUS_ESTIMATED ? "about " : "",
		figure_count((uint64_t)llround(operators->calls)).text, operators->rows.count,
		figure_duration((uint64_t)operators->self_ns).text);
	if (operators->flops > 0)
		fprintf(page->out, "; those with formulas did %.3g GFLOP", operators->flops / 1e9);
	fputc('\n', page->out);
	if (operators->rows.count)
		end_with(page,
			 fprintf(page->out, LAYOUT, "self", "share", "total", "calls", "p50",
				 "GFLOP/s", "GB/s"),
			 "operator");
	for (size_t i = 0; i < report_rows(page->options, operators->rows.count, MAIN_ROWS - 1);
	     i++)
		write_row(page, operators->rows.items[i],
			  page->options->top ? MIN(page->options->top, SIDE_ROWS) : !i);
	write_outside(page);
	if ((gauges->prompt.batches || gauges->generation.batches) &&
	    !*profile_tokens_excuse(page->profile))
		fprintf(page->out, "Tokens a second: prompt %s, generation %s%s\n",
			rate(token_rate_per_s(&gauges->prompt)).text,
			rate(token_rate_per_s(&gauges->generation)).text,
			profile_tokens_status(page->profile) ? "; of the batches that were timed"
							     : "");
	write_steps(page);
	write_annotations(page);
}
