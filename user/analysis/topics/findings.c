/* What to fix first. The rules are in analysis/findings/. */
#include "analysis/findings/findings.h"
#include "analysis/stacks/places.h"
#include "analysis/topics/describe.h"

static const struct process_summary *process_of(const struct profile *profile,
						const struct finding *finding)
{
	return profile->tasks.processes.count == 1 ? profile->tasks.processes.items[0]
						   : finding->process;
}

/* The name of the layer that has most of its operator's time, or 0. */
static uint32_t layer_of(const struct profile *profile, const struct finding *finding)
{
	const struct operator_time *op =
		table_find(&profile->operators.by_name, &finding->operator_name);
	const struct layer *layer =
		op && finding->gain_ns ? layers_of_operator(&profile->layers, op) : NULL;

	return layer ? layer->name : 0;
}

/* A finding with no operator or line is still about a process, or else about all of them. */
static char *name_place(const struct profile *profile, const struct finding *finding)
{
	uint32_t frame = finding->frame ?: place_frame(&profile->dictionary, finding->stack);
	const struct frame *place = &profile->dictionary.frames.items[frame];
	scoped(memory) char *line = label_frame(profile, place, true);
	uint32_t layer = layer_of(profile, finding);
	scoped(memory) char *name =
		concat(profile_string(profile, finding->operator_name), layer ? " in " : "",
		       profile_string(profile, layer), NULL);
	const struct process_summary *process = process_of(profile, finding);
	scoped(memory) char *whose = process ? label_process(profile, process) : NULL;
	bool has_both = frame && *name && finding->operator_name != place->function;
	bool needs_process = process && profile->tasks.processes.count > 1;
	uint32_t memory_name =
		finding->holder ?: place_block_name(&profile->dictionary, finding->stack);

	if (memory_name)
		return concat(profile_string(profile, memory_name), frame ? ", made at " : "",
			      frame ? line : "", needs_process ? ", in " : "",
			      needs_process ? whose : "", NULL);
	if (!frame && !*name)
		return concat(whose ?: "all of the processes", ", at no one line", NULL);
	return concat(has_both ? name : "", has_both ? " < " : "", frame ? line : name,
		      needs_process ? ", in " : "", needs_process ? whose : "", NULL);
}

/* The keys of evidence end with their units. */
static enum unit unit_of(const char *key, double value)
{
	const char *ending = strrchr(key, '_') ?: "";

	if (strcmp(ending, "_ns") == 0)
		return UNIT_NS;
	if (strcmp(ending, "_bytes") == 0 || starts_with(key, "bytes"))
		return UNIT_BYTES;
	return value >= 1000 || value == round(value) ? UNIT_COUNT : UNIT_REAL;
}

static void put_evidence(struct field *row, const struct finding *finding)
{
	struct field *evidence = put_group(row, "evidence");
	char *words = xstrdup("");

	for (size_t i = 0; finding->evidence[i].key; i++) {
		const char *key = finding->evidence[i].key;
		double value = finding->evidence[i].value;
		enum unit unit = unit_of(key, value);
		bool ends_with_unit = unit == UNIT_NS || strstr(key, "_bytes");
		scoped(memory) char *name = xstrndup(
			key, ends_with_unit ? (size_t)(strrchr(key, '_') - key) : strlen(key));

		put_number(evidence, key, unit, value);
		words = reconcat(words, words, i ? ", " : "", name, " ",
				 figure_of(value, unit).text, NULL);
	}
	for (char *at = words; (at = strchr(at, '_'));)
		*at = ' ';
	for_views(put_owned(row, "evidence_words", words));
}

/* The one that has its evidence. */
static const char *table_of(const struct finding *finding)
{
	const char *table = finding_rules[finding->type].table;

	if (finding->holder)
		return "holders";
	return strcmp(table, "ops") == 0 && !finding->operator_name ? "functions" : table;
}

static void put_finding(struct field *row, const struct finding *finding)
{
	const struct finding_rule *rule = &finding_rules[finding->type];
	const struct process_summary *process = process_of(profile_of(row), finding);

	put_text(row, "type", rule->name);
	put_text(row, "severity", severity_names[finding->severity]);
	put_status(row, "status", finding->status);
	put_owned(row, "summary", xstrdup(finding->summary));
	put_text(row, "suggestion", finding->suggestion);
	put_share(row, "share", finding->share);
	put_ns(row, "max_gain_ns", IF_KNOWN(!finding->gain_bytes, finding->gain_ns));
	put_bytes(row, "max_gain_bytes", NONZERO(finding->gain_bytes));
	put_evidence(row, finding);
	put_string(row, "operator", finding->operator_name);
	put_string(row, "layer", layer_of(profile_of(row), finding));
	put_id(row, "pid", IF_KNOWN(process, process->pid));
	put_id(row, "rank", IF_KNOWN(process && process->rank, process->rank - 1));
	put_string(row, "holder", finding->holder);
	put_frame(row, "frame", finding->frame);
	put_stack(row, NONZERO(finding->stack));
	put_owned(row, "place", name_place(profile_of(row), finding));
	for_views(put_text(row, "whole",
			   finding->type == FINDING_HANG || finding->type == FINDING_MEMORY_PRESSURE
				   ? "time"
				   : "work"));
	for_views(put_text(row, "table", table_of(finding)));
}

static void describe(struct field *root, const struct profile *profile)
{
	scoped(findings) finding_vec findings = findings_of(profile);
	struct field *list = put_list(root, "findings");

	list->is_ranked = true;
	vec_for_each(finding, &findings)
		put_finding(put_row(list), finding);
}

const struct topic findings_topic = {
	"What to fix first",
	VIEWS({ "findings", "Findings, with the most that fixing each could save", "findings.*", 3,
		COLUMNS({ "severity", "Severity" }, { "type", "Type" }, { "summary", "Summary" },
			{ "place", "Place", DETAIL }, { "share", "At stake" },
			{ "max_gain_ns", "Time", DETAIL }, { "max_gain_bytes", "Memory", DETAIL },
			{ "suggestion", "Suggestion", DETAIL }, { STATUS_COLUMN },
			{ "evidence", "Evidence", DETAIL, "evidence_words" },
			{ "table", "Table", DETAIL }),
		"{severity}\t{type}: [{max_gain_ns}, {share} of the {whole}]"
		"[{max_gain_bytes}, {share} of the peak]\n"
		"{summary:260}.\nWhere: {place:160}\nTry: {suggestion:400}",
		.if_empty = "nothing stands out" }),
	.describe = describe,
};
