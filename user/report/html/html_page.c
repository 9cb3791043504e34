#include "report/html/html_page.h"

#include "base/shorten.h"

#define ROWS 300
#define MAX_STACK_FRAMES 200
#define MAX_TEXT_COLUMNS 300
#define MAX_FLAME_NODES 15000
#define MAX_FLAME_NAME_BYTES 400000

__asm__(".pushsection .rodata\npage_html: .incbin \"page.html\"\n.byte 0\n.popsection");
extern const char page_html[];

#define DATA_MARK "<!--data-->"

cJSON *html_text(const char *text)
{
	scoped(memory) char *shown = text_shorten(text, MAX_TEXT_COLUMNS);

	return cJSON_CreateString(shown);
}

/* A column whose figures differ in their units is one of texts. */
static enum unit unit_of(const struct sheet *sheet, size_t column)
{
	vec_for_each(row, &sheet->rows) {
		if (row->cells[column].unit != sheet->rows.items->cells[column].unit)
			return UNIT_TEXT;
	}
	return sheet->rows.items->cells[column].unit;
}

static cJSON *stack_of(const struct profile *profile, uint32_t stack)
{
	cJSON *frames = cJSON_CreateArray();

	for (int i = 0; stack && i < MAX_STACK_FRAMES; i++) {
		scoped(memory) char *label = label_top(profile, stack);

		cJSON_AddItemToArray(frames, html_text(label));
		stack = dictionary_caller(&profile->dictionary, stack);
	}
	return frames;
}

static cJSON *column_of(const struct sheet *sheet, size_t index)
{
	const struct sheet_column *column = &sheet->columns.items[index];
	enum unit unit = unit_of(sheet, index);
	cJSON *cells = cJSON_CreateArray();

	vec_for_each(row, &sheet->rows) {
		double number = (double)row->cells[index].number;
		scoped(memory) char *words =
			unit == UNIT_TEXT ? cell_words(&row->cells[index]) : NULL;

		cJSON_AddItemToArray(
			cells, words ? html_text(words)
				     : json_real(unit_is_whole(unit) ? round(number) : number));
	}
	return JSON_OBJECT(
		{ "key", json_text(column->column.key) },
		{ "title", json_text(column->column.title ?: "Status") },
		{ "unit", json_text(unit_name(unit)) },
		{ "is_empty", cJSON_CreateBool(column->is_empty && column->column.title) },
		{ "cells", cells });
}

/* Stacks would make the page large, so only the rows that read as sentences have theirs. */
static cJSON *json_of_sheet(const struct sheet *sheet, const struct profile *profile)
{
	static const char *const rises[] = { [RISE_IS_WORSE] = "worse",
					     [RISE_IS_BETTER] = "better",
					     [RISE_IS_NEITHER] = "neither" };
	cJSON *columns = cJSON_CreateArray(), *sentences = cJSON_CreateArray(),
	      *stacks = cJSON_CreateArray();

	for (size_t i = 0; i < sheet->columns.count; i++)
		cJSON_AddItemToArray(columns, column_of(sheet, i));
	vec_for_each(row, &sheet->rows) {
		if (!row->sentence)
			continue;
		cJSON_AddItemToArray(sentences, cJSON_CreateString(row->sentence));
		cJSON_AddItemToArray(stacks, stack_of(profile, row->stack));
	}
	return JSON_OBJECT({ "name", json_text(sheet->view.name ?: "") },
			   { "title", json_text(sheet->view.title ?: "") },
			   { "status", json_text(status_name(sheet->status)) },
			   { "omitted", json_count(sheet->omitted) }, { "columns", columns },
			   { "rise", json_text(rises[sheet->view.rise]) },
			   { "sentences", sentences }, { "stacks", stacks });
}

static cJSON *section_of(const struct document *document, const struct document_section *section,
			 const struct report_options *options)
{
	cJSON *sheets = cJSON_CreateArray();

	for (const struct view *view = section->views; view->rows; view++) {
		scoped(sheet) struct sheet sheet =
			sheet_of(document, view, FOR_PEOPLE,
				 options->top
					 ?: view->name ? ROWS
						       : view->summary_rows);

		if (sheet.rows.count)
			cJSON_AddItemToArray(sheets, json_of_sheet(&sheet, document->profile));
	}
	return JSON_OBJECT({ "id", json_text(section->name) },
			   { "title", json_text(section->title ?: "") }, { "sheets", sheets });
}

cJSON *html_page_of(const struct document *document, const struct report_options *options)
{
	cJSON *sections = cJSON_CreateArray();

	vec_for_each(section, &document->sections)
		cJSON_AddItemToArray(sections, section_of(document, section, options));
	return JSON_OBJECT({ "title", html_text(document->title) }, { "sections", sections });
}

static uint64_t width_of(const struct flame_node *node)
{
	return MAX(node->self[0], node->self[1]);
}

/* The least width that leaves few enough nodes, and names. */
static uint64_t least_width(const struct flame *flame, const struct flame_node *totals)
{
	for (uint64_t least = 1; least < INT64_MAX; least *= 2) {
		scoped(memory) bool *is_named = xcalloc(flame->shown.frames.count, sizeof(bool));
		size_t nodes = 0, name_bytes = 0;

		for (size_t i = 1; i < flame->nodes.count; i++) {
			uint32_t frame = flame->shown.stacks.items[i].frame;

			if (width_of(&totals[i]) < least)
				continue;
			nodes++;
			name_bytes +=
				is_named[frame]
					? 0
					: strnlen(dictionary_string(&flame->shown,
								    flame->shown.frames.items[frame]
									    .function),
						  MAX_TEXT_COLUMNS);
			is_named[frame] = true;
		}
		if (nodes <= MAX_FLAME_NODES && name_bytes <= MAX_FLAME_NAME_BYTES)
			return least;
	}
	return INT64_MAX;
}

static void append_numbers(cJSON *list, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		cJSON_AddItemToArray(list, json_count(numbers[i]));
}

/* Each node is its parent's place from 1, its name's, and its totals on both sides. */
cJSON *html_flame(const struct flame *flame, const char *title, bool is_time, enum status status)
{
	size_t count = flame->nodes.count, kept = 0, named = 0;
	scoped(memory) struct flame_node *totals =
		xmemdup(flame->nodes.items, count * sizeof(*totals), count * sizeof(*totals));
	scoped(memory) uint32_t *places = xcalloc(count, sizeof(*places));
	scoped(memory) uint32_t *name_places =
		xcalloc(flame->shown.frames.count, sizeof(*name_places));
	cJSON *nodes = cJSON_CreateArray(), *names = cJSON_CreateArray(),
	      *kinds = cJSON_CreateArray();
	uint64_t least;

	for (size_t i = count; i-- > 1;) {
		totals[dictionary_caller(&flame->shown, i)].self[0] += totals[i].self[0];
		totals[dictionary_caller(&flame->shown, i)].self[1] += totals[i].self[1];
	}
	least = least_width(flame, totals);
	for (size_t i = 1; i < count; i++) {
		uint32_t frame = flame->shown.stacks.items[i].frame;

		if (width_of(&totals[i]) < least)
			continue;
		if (!name_places[frame]) {
			name_places[frame] = ++named;
			cJSON_AddItemToArray(
				names,
				html_text(dictionary_string(
					&flame->shown, flame->shown.frames.items[frame].function)));
			cJSON_AddItemToArray(kinds,
					     json_count(flame->shown.frames.items[frame].kind));
		}
		places[i] = ++kept;
		append_numbers(nodes,
			       (uint64_t[]){ places[dictionary_caller(&flame->shown, i)],
					     name_places[frame] - 1, totals[i].self[0],
					     totals[i].self[1] },
			       4);
	}
	return JSON_OBJECT({ "title", cJSON_CreateString(title) },
			   { "unit", json_text(is_time ? "ns" : "bytes") },
			   { "status", json_text(status_name(status)) },
			   { "total", json_count(totals[0].self[0]) },
			   { "before", json_count(totals[0].self[1]) },
			   { "least", json_count(kept + 1 < count ? least : 0) },
			   { "names", names }, { "kinds", kinds }, { "nodes", nodes });
}

/* With no '<' in it, nothing in the data can end its element. */
void html_write_page(FILE *out, cJSON *data)
{
	scoped(memory) char *text = cJSON_PrintUnformatted(data);
	const char *mark = strstr(page_html, DATA_MARK);

	fwrite(page_html, 1, mark - page_html, out);
	for (char *rest = text, *part; (part = strsep(&rest, "<"));)
		fprintf(out, rest ? "%s\\u003c" : "%s", part);
	fputs(mark + strlen(DATA_MARK), out);
	cJSON_Delete(data);
}
