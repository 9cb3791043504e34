#include "live/screen.h"

#include "analysis/tables/sentence.h"
#include "analysis/topics/describe.h"
#include "live/terminal.h"

#define MAX_ROWS 500
#define HEAD_LINES 3
#define HEADLINE                                                                  \
	"the last {session.duration_ns}[: {waits.totals.on_cpu_ns} on CPU]"       \
	"[, {memory.resident.live_bytes} resident][, median step {steps.p50_ns}]" \
	"[, {tokens.generation.tokens_per_s} tokens a second]"

/* These tables have the first digits. The rest follow in the order of a report. */
static const char *const first_tabs[] = { "processes", "ops",	  "functions", "sites",
					  "waits",     "threads", "findings" };

struct screen {
	struct window *window;
	struct document document; /* zeroed while there is no profile */
	struct sheet sheet;
	vec(const char *) tabs;
	size_t tab;
	size_t row;
	uint32_t pid;	 /* that it has drilled into, or 0 */
	line_vec detail; /* of a row, in place of the table */
	size_t detail_row;
	bool is_over;
};

static void list_tabs(struct screen *screen)
{
	vec_append(&screen->tabs, first_tabs, ARRAY_SIZE(first_tabs));
	for (int i = 0; i < TOPICS; i++) {
		for (const struct view *view = topics[i]->views; view->rows; view++) {
			bool is_wanted = view->name;

			vec_for_each(tab, &screen->tabs)
				is_wanted = is_wanted && strcmp(*tab, view->name) != 0;
			if (is_wanted)
				vec_push(&screen->tabs, view->name);
		}
	}
}

static void close_detail(struct screen *screen)
{
	lines_cleanup(&screen->detail);
	screen->detail_row = 0;
}

static struct sheet sheet_named(const struct screen *screen, const char *name, size_t max_rows)
{
	return sheet_of(&screen->document, document_table(&screen->document, name), FOR_PEOPLE,
			max_rows);
}

static void refill(struct screen *screen)
{
	const struct profile *profile;

	sheet_cleanup(&screen->sheet);
	document_cleanup(&screen->document);
	profile = window_profile(screen->window, screen->pid);
	if (!profile)
		return;
	describe_profile(&screen->document, profile, NULL);
	screen->sheet = sheet_named(screen, screen->tabs.items[screen->tab], MAX_ROWS);
}

static void draw_head(const struct screen *screen)
{
	scoped(memory) char *whose =
		string_printf(screen->pid ? "process %u" : "all targets", screen->pid);
	scoped(memory) char *state =
		screen->document.root ? sentence_of_row(screen->document.root, HEADLINE)
				      : xstrdup(screen->pid ? "which has ended" : "starting");
	scoped(memory) char *head = concat("opscope top: ", whose, ", ", state, NULL);
	/* Past the first tabs, the bar moves along. */
	size_t first = screen->tab < ARRAY_SIZE(first_tabs) ? 0 : screen->tab - 2;

	terminal_put_line(0, A_BOLD, head);
	move(1, 0);
	for (size_t i = first; LINES > 1 && i < screen->tabs.count &&
			       getcurx(stdscr) + (int)strlen(screen->tabs.items[i]) + 4 < COLS;
	     i++) {
		attrset(i == screen->tab ? A_REVERSE : A_NORMAL);
		printw("%zu %s ", i + 1, screen->tabs.items[i]);
	}
}

static void draw(struct screen *screen)
{
	size_t lines = MAX(LINES - HEAD_LINES - 1, 1);

	erase();
	draw_head(screen);
	screen->detail_row =
		MIN(screen->detail_row, screen->detail.count - MIN(screen->detail.count, lines));
	for (size_t i = 0; i < lines && screen->detail_row + i < screen->detail.count; i++)
		terminal_put_line(HEAD_LINES + (int)i, A_NORMAL,
				  screen->detail.items[screen->detail_row + i]);
	if (!screen->detail.count && screen->sheet.rows.count)
		terminal_put_sheet(HEAD_LINES - 1, &screen->sheet, &screen->row);
	else if (!screen->detail.count && screen->document.root)
		terminal_put_line(HEAD_LINES, A_DIM,
				  screen->sheet.reason ?: "Nothing in this time");
	terminal_put_line(MAX(LINES - 1, HEAD_LINES), A_DIM,
			  "Tab, 1-9 view   Up, Down choose   Enter open   Esc back   q quit");
}

static void add_shapes(struct screen *screen, const char *name)
{
	scoped(sheet) struct sheet shapes =
		sheet_of(&screen->document, document_table(&screen->document, "shapes"),
			 FOR_PROGRAMS, SIZE_MAX);
	scoped(vec) typeof(shapes.rows) rows = {};
	struct sheet own = shapes;

	vec_for_each(row, &shapes.rows) {
		if (strcmp(row->cells->text, name) == 0)
			vec_push(&rows, *row);
	}
	own.rows = rows;
	vec_push(&screen->detail, xstrdup(""));
	if (rows.count)
		text_add_table(&screen->detail, &own, COLS - 1);
}

/* A process becomes the subject of every view. Any other row shows all that is known of it. */
static void open_row(struct screen *screen)
{
	const struct profile *profile = screen->document.profile;
	const struct sheet *sheet = &screen->sheet;
	const struct sheet_row *row = &sheet->rows.items[screen->row];

	if (strcmp(sheet->view.name, "processes") == 0) {
		screen->pid = (uint32_t)row->cells->number;
		screen->tab = profile_measured(profile, SOURCE_OPS) ? 1 : 2;
		screen->row = 0;
		refill(screen);
		return;
	}
	for (size_t i = 0; i < sheet->columns.count; i++) {
		scoped(memory) char *words = cell_words(&row->cells[i]);
		scoped(memory) char *shown = text_printable(words, SIZE_MAX);
		scoped(memory) char *line =
			concat(sheet->columns.items[i].column.title ?: "Status", ": ", shown, NULL);

		text_add_wrapped(&screen->detail, line, COLS - 1);
	}
	if (strcmp(sheet->view.name, "ops") == 0)
		add_shapes(screen, row->cells->text);
	if (row->stack)
		vec_push(&screen->detail, xstrdup("Stack, innermost first:"));
	for (uint32_t id = row->stack; id; id = dictionary_caller(&profile->dictionary, id)) {
		scoped(memory) char *label = label_top(profile, id);

		vec_push(&screen->detail, concat("  ", label, NULL));
	}
}

static void show_tab(struct screen *screen, size_t tab)
{
	close_detail(screen);
	screen->tab = tab % screen->tabs.count;
	screen->row = 0;
	refill(screen);
}

static void go_back(struct screen *screen)
{
	if (screen->detail.count) {
		close_detail(screen);
		return;
	}
	screen->pid = 0;
	show_tab(screen, 0);
}

static void take_key(struct screen *screen, int key)
{
	size_t *row = screen->detail.count ? &screen->detail_row : &screen->row;

	if (key == 'q' || key == 'Q')
		screen->is_over = true;
	else if (key >= '1' && key <= '9')
		show_tab(screen, key - '1');
	else if (key == '\t' || key == KEY_RIGHT)
		show_tab(screen, screen->tab + 1);
	else if (key == KEY_BTAB || key == KEY_LEFT)
		show_tab(screen, screen->tab + screen->tabs.count - 1);
	else if (key == KEY_ESCAPE || key == KEY_BACKSPACE || key == '\177')
		go_back(screen);
	else if ((key == '\n' || key == KEY_ENTER) && !screen->detail.count &&
		 screen->row < screen->sheet.rows.count)
		open_row(screen);
	else
		terminal_move_row(row, key);
}

int screen_run(struct window *window, struct error *err)
{
	scoped(terminal) struct terminal terminal = {};
	struct screen screen = { window };
	int result = terminal_open(&terminal, err);

	list_tabs(&screen);
	while (!result && !screen.is_over && !terminal.is_over) {
		bool has_chunk;

		draw(&screen);
		has_chunk = terminal_wait(&terminal, fileno(window->reader.file));
		for (int key; (key = getch()) != ERR;)
			take_key(&screen, key);
		if (has_chunk) {
			screen.is_over |= !window_read(window);
			refill(&screen);
		}
	}
	close_detail(&screen);
	sheet_cleanup(&screen.sheet);
	document_cleanup(&screen.document);
	vec_free(&screen.tabs);
	return result;
}
