/*
 * reference OPSCOPE PAGE
 *
 * Prints a page of the manual with its generated parts written anew from the code. A part is the
 * lines between "<!-- generated: NAME -->" and "<!-- end -->". `make docs` rewrites the pages with
 * it, and tests/unit/docs.c fails if that would change one. Run it from the top of the tree.
 */
#include <err.h>

#include "analysis/findings/findings.h"
#include "analysis/topics/topic.h"
#include "report/json_value.h"
#include "report/text.h"
#include "sources/services.h"

#define PART_START "<!-- generated: "
#define PART_END "<!-- end -->"
#define EXAMPLE_REPORT "tests/golden/report.json"

/* Without their line ends. */
static line_vec read_lines(FILE *file)
{
	scoped(memory) char *line = NULL;
	line_vec lines = {};
	size_t capacity = 0;

	while (getline(&line, &capacity, file) > 0)
		vec_push(&lines, xstrndup(line, strcspn(line, "\n")));
	return lines;
}

/* argp wraps an option's description onto lines that begin at this column. They are joined. */
#define DESCRIPTION_COLUMN 29

static line_vec read_help(const char *opscope, const char *command)
{
	scoped(lines) line_vec wrapped = {};
	line_vec lines = {};
	FILE *help;

	setenv("OPSCOPE", opscope, true);
	setenv("COMMAND", command, true);
	setenv("ARGP_HELP_FMT", "no-dup-args-note", true);
	/* NOLINTNEXTLINE(cert-env33-c): the shell is given a constant. */
	help = popen("\"$OPSCOPE\" $COMMAND --help", "r");
	if (!help)
		err(EXIT_FAILURE, "cannot run %s", opscope);
	wrapped = read_lines(help);
	if (pclose(help) != 0)
		errx(EXIT_FAILURE, "`%s %s --help` failed", opscope, command);
	vec_for_each(line, &wrapped) {
		size_t indent = strspn(*line, " ");

		if (indent >= DESCRIPTION_COLUMN && lines.count)
			*vec_last(&lines) = reconcat(*vec_last(&lines), *vec_last(&lines), " ",
						     *line + indent, NULL);
		else
			vec_push(&lines, xstrdup(*line));
	}
	return lines;
}

static bool is_option(const char *line)
{
	return starts_with(line, "  -") || starts_with(line, "      --");
}

static bool is_group_heading(const char *line)
{
	return line[0] == ' ' && line[1] != ' ';
}

/* An option's line is "  -x, --long=VALUE   description", with or without the short name. */
static void print_option(const char *line)
{
	const char *names = line + strspn(line, " "), *long_name = strstr(names, "--");
	const char *end = long_name + strcspn(long_name, " ");

	fputs("| `", stdout);
	for (const char *at = names; at < end; at++)
		printf(*at == '|' ? "\\%c" : "%c", *at);
	printf("` | %s |\n", end + strspn(end, " "));
}

/* Each option that has been described, and at the same index the command that it is under. */
struct listed {
	line_vec options, commands;
};

static const char *command_that_lists(const struct listed *listed, const char *option)
{
	for (size_t i = 0; i < listed->options.count; i++) {
		if (strcmp(listed->options.items[i], option) == 0)
			return listed->commands.items[i];
	}
	return NULL;
}

/* Names the options of this help that are described under `other`. */
static void print_shared(const line_vec *help, const struct listed *listed, const char *other)
{
	scoped(memory) char *shared = NULL;

	vec_for_each(line, help) {
		const char *command = command_that_lists(listed, *line),
			   *name = strstr(*line, "--");
		scoped(memory) char *bare = NULL;

		if (!command || strcmp(command, other) != 0)
			continue;
		bare = xstrndup(name, strcspn(name, "= "));
		shared = reconcat(shared, shared ?: "", shared ? ", `" : "`", bare, "`", NULL);
	}
	if (shared)
		printf("\nAs for [`%s`](#opscope-%s): %s.\n", other, other, shared);
}

/* Commands share options. One that is in `listed` already is only named. */
static void print_options(const char *command, const line_vec *help, struct listed *listed)
{
	size_t earlier = listed->options.count;
	const char *heading = NULL;
	bool has_table = false;

	vec_for_each(line, help) {
		const char *name = strstr(*line, "--");

		if (is_group_heading(*line))
			heading = *line + 1;
		else if (!**line)
			heading = NULL;
		if (!is_option(*line) || starts_with(name, "--help") ||
		    starts_with(name, "--usage") || command_that_lists(listed, *line))
			continue;
		if (!has_table)
			puts("\n| Option | Meaning |\n|---|---|");
		has_table = true;
		if (heading)
			printf("| **%.*s** | |\n", (int)strcspn(heading, ":"), heading);
		heading = NULL;
		print_option(*line);
		vec_push(&listed->options, xstrdup(*line));
		vec_push(&listed->commands, xstrdup(command));
	}
	for (size_t i = 0; i < earlier; i++) {
		if (i == 0 || strcmp(listed->commands.items[i], listed->commands.items[i - 1]) != 0)
			print_shared(help, listed, listed->commands.items[i]);
	}
}

/* The help has its usage, a description, the options, and then any notes and examples. */
static void print_command(const char *opscope, const char *command, struct listed *listed)
{
	scoped(lines) line_vec help = read_help(opscope, command);
	enum {
		USAGE,
		DESCRIPTION,
		OPTIONS,
		NOTES
	} part = USAGE;

	printf("\n## opscope %s\n\n", command);
	vec_for_each(each, &help) {
		const char *line = *each;

		if (part == USAGE && !starts_with(line, "Usage: ") &&
		    !starts_with(line, "  or: ")) {
			putchar('\n');
			part = DESCRIPTION;
		} else if (part == DESCRIPTION && !*line) {
			print_options(command, &help, listed);
			part = OPTIONS;
		} else if (part == OPTIONS && *line && *line != ' ') {
			putchar('\n');
			part = NOTES;
		}
		if (part == USAGE)
			printf("    %s\n", line + strlen("Usage: "));
		else if (part == NOTES && starts_with(line, "Example"))
			printf("%s\n\n", line);
		else if (part != OPTIONS)
			printf("%s%s\n", *line == ' ' ? "  " : "", line);
	}
}

static void print_commands(const char *opscope)
{
	scoped(lines) line_vec help = read_help(opscope, "");
	struct listed listed = {};
	bool is_in_list = false;

	vec_for_each(line, &help) {
		if (is_in_list && !**line)
			break;
		if (is_in_list) {
			scoped(memory) char *command = xstrndup(*line + 2, strcspn(*line + 2, " "));

			print_command(opscope, command, &listed);
		}
		if (strcmp(*line, "Commands:") == 0)
			is_in_list = true;
	}
	lines_cleanup(&listed.options);
	lines_cleanup(&listed.commands);
}

static void print_findings(const char *opscope)
{
	puts("\n| Type | From a share of | Severity | Advice |\n|---|---|---|---|");
	for (const struct finding_rule *rule = finding_rules; rule < finding_rules + FINDING_TYPES;
	     rule++) {
		printf("| `%s` | %g%% | %s", rule->name, 100 * rule->min_share,
		       severity_names[rule->least]);
		if (rule->most != rule->least)
			printf(" to %s", severity_names[rule->most]);
		printf(" | %s |\n", rule->suggestion);
	}
}

static void print_sources(const char *opscope)
{
	puts("\n| Source | Measures |\n|---|---|");
	for (enum source_id id = 0; id < SOURCE_IDS; id++)
		printf("| `%s` | %s |\n", source_id_name(id), source_registry[id]->purpose);
}

static void print_tables(const char *opscope)
{
	const char *title = "The run";

	puts("\n| Subject | Tables | In a diff |\n|---|---|---|");
	for (enum topic_id id = 0; id < TOPICS; id++) {
		const char *compared = topics[id]->comparison.name;
		scoped(memory) char *names = NULL;

		/* A topic without a title continues the one before it. */
		title = topics[id]->title ?: title;
		for (const struct view *view = topics[id]->views; view->rows; view++) {
			if (view->name)
				names = reconcat(names, names ?: "", names ? ", `" : "`",
						 view->name, "`", NULL);
		}
		if (!names && !compared)
			continue;
		printf("| %s | %s | ", title, names ?: "");
		if (compared)
			printf("`%s` ", compared);
		puts("|");
	}
}

static void print_metrics(const char *opscope)
{
	puts("\n| Metric | Is |\n|---|---|");
#define METRIC(id, name, help) puts("| `opscope_" name "` | " help " |");
#include "agent/metrics.def"
}

static void print_field(bool *is_first, const char *name, const char *kind, const char *meaning)
{
	static const char *const marks[][2] = {
		{ "STRING", " *s*" },  { "FRAME", " *f*" },	  { "STACK", " *k*" },
		{ "DELTA", " *+*" },   { "WHOLE_DELTA", " *+*" }, { "RUNNING_TOTAL", " *t*" },
		{ "EXTREME", " *t*" },
	};

	printf("%s`%s`", *is_first ? "" : ", ", name);
	*is_first = false;
	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		if (strcmp(kind, marks[i][0]) == 0)
			fputs(marks[i][1], stdout);
	}
	if (*meaning)
		printf(" (%s)", meaning);
}

static void print_records(const char *opscope)
{
	bool is_first;

	puts("\n| Type | Record | Is | Fields |\n|---|---|---|---|");
	printf("| %d | `STRING` | A name | UTF-8, in place of fields |\n", RECORD_STRING);
#define RECORD(name, number, member, lifetime, range, meaning, ...)          \
	const char *const owner_of_##member __attribute__((unused)) = #name; \
	printf("| %d | `%s` | %s | ", number, #name, meaning);               \
	is_first = true;                                                     \
	__VA_ARGS__ puts(" |");
#define RECORD_LIKE(name, number, member, lifetime, range, meaning) \
	printf("| %d | `%s` | %s | As `%s` |\n", number, #name, meaning, owner_of_##member);
#define FIELD(kind, name, meaning) print_field(&is_first, #name, #kind, meaning);
#define KEY FIELD
#define FOUR(kind, name, meaning) print_field(&is_first, #name "[4]", #kind, meaning);
#include "capture/records.def"
}

/* Their keys vary, or the page describes them once. */
static bool is_opaque(const char *key)
{
	static const char *const keys[] = { "host",  "config", "evidence",
					    "stack", "frame",  "own_line" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (strcmp(key, keys[i]) == 0)
			return true;
	}
	return false;
}

/* objects maps the path of each object to a table of its keys. The traced pools share a path. */
/* NOLINTNEXTLINE(misc-no-recursion): the report is a few levels deep */
static void gather_keys(struct table *objects, const char *path, const cJSON *value)
{
	const cJSON *child;

	cJSON_ArrayForEach(child, value) {
		const char *key = child->string;
		bool is_pool = key && cJSON_HasObjectItem(child, "epochs");
		scoped(memory) char *below = key ? concat(path, ".", is_pool ? "POOL" : key, NULL)
						 : concat(path, "[]", NULL);

		if (key)
			table_get_bytes(
				table_get_bytes(objects, path, strlen(path), sizeof(struct table)),
				key, strlen(key), 1);
		if (!key || !is_opaque(key))
			gather_keys(objects, below, child);
	}
}

static char *list_keys(struct table *keys)
{
	char *list = NULL;

	table_for_each(const char, key, keys)
		list = reconcat(list, list ?: "", list ? ", `" : "`", table_key(key), "`", NULL);
	table_clear(keys);
	return list;
}

/* From the report of the example capture, which has every part. Like objects share a row. */
static void print_keys(const char *opscope)
{
	scoped(file) FILE *file = fopen(EXAMPLE_REPORT, "r");
	scoped(table) struct table objects = {};
	scoped(table) struct table rows = {};
	scoped(json) cJSON *report = NULL;
	scoped(memory) char *text = NULL;

	if (!file || getdelim(&text, &(size_t){ 0 }, '\0', file) < 0)
		err(EXIT_FAILURE, "cannot read " EXAMPLE_REPORT);
	report = cJSON_Parse(text);
	gather_keys(&objects, "", report);
	table_for_each(struct table, keys, &objects) {
		scoped(memory) char *list = list_keys(keys);
		char **paths = table_get_bytes(&rows, list, strlen(list), sizeof(*paths));
		const char *path = table_key(keys);

		*paths = reconcat(*paths, *paths ?: "", *paths ? ", `" : "`", *path ? path : ".",
				  "`", NULL);
	}
	puts("\n| Object | Keys |\n|---|---|");
	table_for_each(void, paths, &rows) {
		scoped(memory) char *listed = *(char **)paths;

		printf("| %s | %s |\n", listed, (const char *)table_key(paths));
	}
}

static void print_part(const char *opscope, const char *marker)
{
	static const struct {
		const char *marker;
		void (*print)(const char *opscope);
	} parts[] = {
		{ PART_START "commands -->", print_commands },
		{ PART_START "findings -->", print_findings },
		{ PART_START "keys -->", print_keys },
		{ PART_START "metrics -->", print_metrics },
		{ PART_START "records -->", print_records },
		{ PART_START "sources -->", print_sources },
		{ PART_START "tables -->", print_tables },
	};

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (strcmp(marker, parts[i].marker) == 0) {
			parts[i].print(opscope);
			puts("\n" PART_END);
			return;
		}
	}
	errx(EXIT_FAILURE, "nothing generates %s", marker);
}

int main(int argc, char **argv)
{
	scoped(file) FILE *page = NULL;
	scoped(lines) line_vec lines = {};
	bool is_in_part = false;

	if (argc != 3)
		errx(EXIT_FAILURE, "usage: reference OPSCOPE PAGE");
	page = fopen(argv[2], "r");
	if (!page)
		err(EXIT_FAILURE, "cannot read %s", argv[2]);
	lines = read_lines(page);
	vec_for_each(line, &lines) {
		if (is_in_part) {
			is_in_part = strcmp(*line, PART_END) != 0;
			continue;
		}
		puts(*line);
		is_in_part = starts_with(*line, PART_START);
		if (is_in_part)
			print_part(argv[1], *line);
	}
	if (is_in_part)
		errx(EXIT_FAILURE, "a generated part of %s has no " PART_END, argv[2]);
	return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
