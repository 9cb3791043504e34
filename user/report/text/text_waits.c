/* The text report's part on waits. */
#include "report/text/text_page.h"

#define SITE_ROWS 2
#define NOTABLE_PERCENT 5 /* of the recording */

static void write_threads(const struct page *page, size_t by_default)
{
	const struct tasks *tasks = &page->profile->tasks;
	const char *layout = "  %9s %9s %9s %9s %9s %8s  ";

	end_with(page,
		 fprintf(page->out, layout, "on CPU", "run queue", "at worst", "preempted",
			 "blocked", "tid"),
		 "thread");
	for (size_t i = 0; i < report_rows(page->options, tasks->threads.count, by_default); i++) {
		const struct thread_summary *thread = tasks->threads.items[i];
		scoped(memory) char *tid = string_printf("%u", thread->tid);
		uint64_t worst_ns = thread->scheduling.max_runqueue_ns;

		end_with(page,
			 fprintf(page->out, layout,
				 figure_duration(thread->state_ns[THREAD_RUNNING]).text,
				 figure_duration(thread->state_ns[THREAD_RUNNABLE]).text,
				 worst_ns ? figure_duration(worst_ns).text : "",
				 figure_count(thread->scheduling.preemptions).text,
				 figure_duration(thread->state_ns[THREAD_BLOCKED]).text, tid),
			 profile_string(page->profile, thread->name));
	}
}

/* Only the busiest thread's, since idle workers wait longest. Returns how many it wrote. */
static size_t write_sites(const struct page *page)
{
	const struct waits *waits = &page->profile->waits;
	enum status status = profile_wait_sites_status(page->profile);
	size_t count = report_rows(page->options, waits->busiest_sites.count, SITE_ROWS);

	while (count && waits->busiest_sites.items[count - 1].total_ns <
				page->profile->duration_ns / 100 * NOTABLE_PERCENT)
		count--;
	for (size_t i = 0; i < count; i++) {
		const struct wait_sum *site = &waits->busiest_sites.items[i];
		scoped(memory) char *name = report_describe_wait(page->profile, site->stack);

		end_with(page,
			 fprintf(page->out, "  busiest thread: %s%s in %s wait%s (%s): ",
				 status == STATUS_EXACT ? "" : "about ",
				 figure_duration(site->total_ns).text,
				 figure_count(site->count).text, plural(site->count, "s"),
				 wait_reason_name(site->reason)),
			 name);
	}
	return count;
}

static void write_causes(const struct page *page)
{
	const struct profile *profile = page->profile;
	const struct reading *throttled =
		readings_greatest(&profile->readings, QUANTITY_THROTTLED_NS);
	const struct {
		const char *phrase;
		uint64_t total_ns;
	} causes[] = {
		{ "for contended locks", profile->waits.kinds[KIND_CONTENTION].total_ns },
		{ "for the GIL", profile->waits.kinds[KIND_GIL].total_ns },
		{ "spinning in barriers", profile->cpu.spinning_ns },
		{ "throttled", throttled ? throttled->total : 0 },
	};
	bool has_any = false;

	for (size_t i = 0; i < ARRAY_SIZE(causes); i++) {
		if (causes[i].total_ns <= profile->duration_ns / 100 * NOTABLE_PERCENT)
			continue;
		fprintf(page->out, "%s %s %s", has_any ? "," : "  about",
			figure_duration(causes[i].total_ns).text, causes[i].phrase);
		has_any = true;
	}
	if (has_any)
		fputc('\n', page->out);
}

void text_write_waits(const struct page *page)
{
	const struct profile *profile = page->profile;
	const struct waits *waits = &profile->waits;
	size_t sites;

	if (!profile_measured(profile, SOURCE_SCHED))
		return;
	fprintf(page->out, "\nWaits, over all threads: %s for a CPU, %s blocked",
		figure_duration(profile->tasks.state_ns[THREAD_RUNNABLE]).text,
		figure_duration(profile->tasks.state_ns[THREAD_BLOCKED]).text);
	for (size_t i = 0; i < MIN(waits->reasons.count, SITE_ROWS); i++)
		fprintf(page->out, "%s %s %s", i ? "," : ":",
			wait_reason_name(waits->reasons.items[i].reason),
			figure_duration(waits->reasons.items[i].total_ns).text);
	fputc('\n', page->out);
	write_causes(page);
	sites = write_sites(page);
	write_threads(page, SIDE_ROWS - MIN(sites, SITE_ROWS));
}
