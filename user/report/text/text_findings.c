/* The text report's part on findings. */
#include "report/notes.h"
#include "report/text/text_page.h"

#define FINDING_ROWS 3

/* By default only the first has its place and suggestion. */
void text_write_findings(const struct page *page)
{
	const finding_vec *findings = &page->profile->findings;

	fputs(findings->count ? "\nFindings, with the most that fixing each could save\n"
			      : "\nFindings: nothing stands out\n",
	      page->out);
	for (size_t i = 0; i < report_rows(page->options, findings->count, FINDING_ROWS); i++) {
		const struct finding *finding = &findings->items[i];
		scoped(memory) char *place = report_finding_place(page->profile, finding);
		scoped(memory) char *head = string_printf(
			"%s, %.0f%% (%s): %s", finding_rules[finding->type].name,
			100 * finding->share, report_finding_gain(finding).text, finding->summary);
		scoped(memory) char *whole =
			concat(head, *place ? ". At " : "", place, ". ", finding->suggestion, NULL);

		notes_print_one(page->out,
				&(struct note){ severity_names[finding->severity],
						i && !page->options->top ? head : whole });
	}
}
