/* The text report: one screen, for a person. */
#include "report/notes.h"
#include "report/sheet.h"
#include "report/text/text_page.h"

#define MODULE_COLUMNS 24

void end_with(const struct page *page, int used, const char *name)
{
	scoped(memory) char *shown = text_printable(name, MAX(LINE_COLUMNS - used, MODULE_COLUMNS));

	fprintf(page->out, "%s\n", shown);
}

static void write_heading(const struct page *page)
{
	const struct profile *profile = page->profile;
	const struct tasks *tasks = &profile->tasks;

	end_with(page, fprintf(page->out, "opscope: "), report_title(profile, page->options));
	fprintf(page->out, "%s recorded", figure_duration(profile->duration_ns).text);
	if (profile_measured(profile, SOURCE_SCHED))
		fprintf(page->out, ", %s on CPU, %zu thread%s",
			figure_duration(tasks->state_ns[THREAD_RUNNING]).text, tasks->threads.count,
			plural(tasks->threads.count, "s"));
	fprintf(page->out, " in %zu process%s", tasks->processes.count,
		plural(tasks->processes.count, "es"));
	if (profile->has_exit_code)
		fprintf(page->out, ", exit status %lu", profile->exit_code);
	fputc('\n', page->out);
}

static int write_usage(const struct page *page, uint64_t cpu_ns, uint64_t peak_bytes,
		       uint64_t number)
{
	return fprintf(page->out, "  %9s %9s %9lu  ",
		       profile_measured(page->profile, SOURCE_SCHED) ? figure_duration(cpu_ns).text
								     : "-",
		       peak_bytes ? figure_bytes(peak_bytes).text : "-", number);
}

/* Left out where one process did nearly all of the work. */
static void write_processes(const struct page *page)
{
	const struct tasks *tasks = &page->profile->tasks;

	if (tasks->processes.count < 2 ||
	    (profile_string(page->profile, page->profile->command)[0] && !page->options->top &&
	     tasks->processes.items[0]->cpu_ns > tasks->state_ns[THREAD_RUNNING] / 100 * 98))
		return;
	fprintf(page->out, "\nProcesses\n  %9s %9s %9s  command\n", "on CPU", "peak RSS", "pid");
	for (size_t i = 0; i < report_rows(page->options, tasks->processes.count, SIDE_ROWS + 1);
	     i++) {
		const struct process_summary *row = tasks->processes.items[i];
		scoped(memory) char *name =
			string_printf(row->container ? "[%.12s] %s" : "%s%s",
				      profile_string(page->profile, row->container),
				      profile_string(page->profile, row->command ?: row->name));

		end_with(page, write_usage(page, row->cpu_ns, row->peak_rss_bytes, row->pid), name);
	}
	if (tasks->containers.count)
		fprintf(page->out, "  %9s %9s %9s  container\n", "on CPU", "peak RSS", "processes");
	for (size_t i = 0; i < report_rows(page->options, tasks->containers.count, SIDE_ROWS);
	     i++) {
		const struct container_summary *row = tasks->containers.items[i];

		end_with(page, write_usage(page, row->cpu_ns, row->peak_rss_bytes, row->processes),
			 profile_string(page->profile, row->id));
	}
}

static void write_ranks(const struct page *page)
{
	scoped(sheet) struct sheet sheet =
		sheet_of(&ranks_sheet, page->profile, page->options->top ?: MAX_ORIGINS);

	if (sheet.stacks.count && fprintf(page->out, "\n%s\n", sheet.kind->title))
		sheet_print(page->out, &sheet, LINE_COLUMNS);
}

/* For a Python line, the module gets its number. */
static void write_place(const struct page *page, const struct place_time *row)
{
	scoped(memory) char *where =
		string_printf(row->place.line ? "%s:%u" : "%s",
			      profile_string(page->profile, row->place.module), row->place.line);
	scoped(memory) char *shown = text_printable(where, MODULE_COLUMNS);
	double sampled_ns = (double)page->profile->cpu.sampled_ns;
	int used = fprintf(page->out, "  %9s %6s %6s  ", figure_duration(row->self_ns).text,
			   figure_percent((double)row->self_ns, sampled_ns).text,
			   figure_percent((double)row->total_ns, sampled_ns).text);

	fprintf(page->out, "%s%*s", shown, (int)(MODULE_COLUMNS + 2 - text_columns(shown)), "");
	end_with(page, used + MODULE_COLUMNS + 2,
		 profile_string(page->profile, row->place.function));
}

static void write_places(const struct page *page, const place_time_vec *places, const char *heading,
			 size_t by_default)
{
	size_t left = report_rows(page->options, places->count, by_default);

	fprintf(page->out, "  %9s %6s %6s  %-*s  function\n", "self", "share", "total",
		MODULE_COLUMNS, heading);
	vec_for_each(row, places) {
		if (!left || !row->self_ns)
			break;
		/* Spinning is among the waits. */
		if (!row->place.line && row->spinning_ns > row->self_ns / 2)
			continue;
		write_place(page, row);
		left--;
	}
}

static void write_functions(const struct page *page)
{
	const struct cpu_profile *cpu = &page->profile->cpu;

	if (!profile_measured(page->profile, SOURCE_CPU))
		return;
	if (!cpu->samples) {
		fputs("\nHot functions: no samples, as the target hardly ran\n", page->out);
		return;
	}
	fprintf(page->out,
		"\nHot functions: %s samples at %.0f Hz on average, %s with whole stacks\n",
		figure_count(cpu->samples).text, profile_rate_hz(page->profile),
		figure_percent((double)cpu->complete_samples, (double)cpu->samples).text);
	write_places(page, &cpu->functions, "module",
		     MAIN_ROWS - 1 - 2 * (page->profile->operators.rows.count >= MAIN_ROWS));
	if (!cpu->python_lines.count)
		return;
	fputs("\nPython lines, with the native code that they call\n", page->out);
	write_places(page, &cpu->python_lines, "line", SIDE_ROWS);
}

static int write_text(FILE *out, const struct profile *profile,
		      const struct report_options *options, struct error *err)
{
	struct page page = { out, profile, options };

	write_heading(&page);
	text_write_findings(&page);
	write_ranks(&page);
	write_processes(&page);
	text_write_operators(&page);
	write_functions(&page);
	text_write_memory(&page);
	text_write_waits(&page);
	text_write_io(&page);
	text_write_gpu(&page);
	text_write_readings(&page);
	fputs("\nQuality\n", out);
	notes_print(out, profile);
	return 0;
}

const struct report_format text_format = { .name = "text",
					   .extension = ".txt",
					   .write = write_text };
