/* The HTML page, and the parts of its data that every kind of page has. */
#include "report/layouts.h"
#include "report/notes.h"

#define MAX_TEXT_COLUMNS 300
#define MAX_FLAME_NODES 15000
#define MAX_FLAME_NAME_BYTES 400000

__asm__(".pushsection .rodata\npage_html: .incbin \"page.html\"\n.byte 0\n.popsection");
extern const char page_html[];

#define DATA_MARK "<!--data-->"

cJSON *html_text(const char *text)
{
	scoped(memory) char *shown = text_printable(text, MAX_TEXT_COLUMNS);

	return cJSON_CreateString(shown);
}

cJSON *html_sheet(const struct sheet *sheet)
{
	static const char *const units[] = {
		"text", "id", "count", "ns", "bytes", "share", "real"
	};
	cJSON *columns = cJSON_CreateArray(), *rows = cJSON_CreateArray();

	for (const struct column *column = sheet->kind->columns; column->key; column++)
		cJSON_AddItemToArray(columns,
				     JSON_OBJECT({ "key", json_text(column->key) },
						 { "title", json_text(column->title) },
						 { "unit", json_text(units[column->unit]) }));
	for (size_t row = 0; row < sheet->stacks.count; row++) {
		cJSON *cells = cJSON_CreateArray();

		for (size_t i = 0; i < sheet->width; i++) {
			const struct cell *cell = &sheet_row(sheet, row)[i];
			enum unit unit = sheet->kind->columns[i].unit;

			cJSON_AddItemToArray(cells,
					     unit == UNIT_TEXT
						     ? html_text(cell->text)
						     : json_real(unit >= UNIT_SHARE
									 ? cell->number
									 : round(cell->number)));
		}
		cJSON_AddItemToArray(rows, cells);
	}
	return JSON_OBJECT({ "name", json_text(sheet->kind->name) },
			   { "title", json_text(sheet->kind->title) },
			   { "status", json_text(status_name(sheet->status)) },
			   { "omitted", json_count(sheet->omitted) }, { "columns", columns },
			   { "rows", rows });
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

cJSON *html_notes(const struct profile *profile)
{
	scoped(notes) note_vec notes = notes_of(profile);
	cJSON *list = cJSON_CreateArray();

	vec_for_each(note, &notes)
		cJSON_AddItemToArray(list, JSON_OBJECT({ "topic", html_text(note->topic) },
						       { "text", cJSON_CreateString(note->text) }));
	return list;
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
