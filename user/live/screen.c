#include "live/screen.h"

#include "live/terminal.h"

#define MAX_ROWS 500
#define HEAD_LINES 3

static const struct {
	const char *title;
	const char *sheet;
} tabs[] = { { "Processes", "processes" }, { "Operators", "ops" }, { "Functions", "functions" },
	     { "Memory", "sites" },	   { "Waits", "waits" },   { "Threads", "threads" },
	     { "Findings", "findings" } };

struct screen {
	struct window *window;
	const struct profile *profile;
	struct sheet sheet;
	size_t tab;
	size_t row;
	uint32_t pid;	    /* that it has drilled into, or 0 */
	vec(char *) detail; /* of a row, in place of the table */
	size_t detail_row;
	bool is_over;
};

static void close_detail(struct screen *screen)
{
	vec_for_each(line, &screen->detail)
		free(*line);
	vec_free(&screen->detail);
	screen->detail_row = 0;
}

static void refill(struct screen *screen)
{
	sheet_cleanup(&screen->sheet);
	screen->profile = window_profile(screen->window, screen->pid);
	if (screen->profile)
		screen->sheet = sheet_of(sheet_kind_named(tabs[screen->tab].sheet), screen->profile,
					 MAX_ROWS);
}

static void draw_head(const struct screen *screen)
{
	const struct profile *profile = screen->profile;
	scoped(memory) char *whose =
		string_printf(screen->pid ? "process %u" : "all targets", screen->pid);
	scoped(memory) char *head =
		profile ? string_printf(
				  "opscope top: %s, the last %s: %s of a CPU, %s resident", whose,
				  figure_duration(profile->duration_ns).text,
				  figure_percent((double)profile->tasks.state_ns[THREAD_RUNNING],
						 profile_measured(profile, SOURCE_SCHED)
							 ? (double)profile->duration_ns
							 : 0)
					  .text,
				  sheet_figure((double)profile->tasks.last_resident_bytes ?: NAN,
					       UNIT_BYTES)
					  .text)
			: string_printf("opscope top: %s, %s", whose,
					screen->pid ? "which has ended" : "starting");

	terminal_put_line(0, A_BOLD, head);
	move(1, 0);
	for (size_t i = 0; LINES > 1 && i < ARRAY_SIZE(tabs) &&
			   getcurx(stdscr) + (int)strlen(tabs[i].title) + 3 < COLS;
	     i++) {
		attrset(i == screen->tab ? A_REVERSE : A_NORMAL);
		printw("%zu %s ", i + 1, tabs[i].title);
	}
}

static void draw_table(struct screen *screen)
{
	const struct sheet *sheet = &screen->sheet;

	terminal_put_sheet(HEAD_LINES - 1, sheet, &screen->row);
	if (!sheet->stacks.count)
		terminal_put_line(
			HEAD_LINES, A_DIM,
			sheet->status >= STATUS_UNAVAILABLE
				? profile_source(sheet->profile, sheet->kind->source)->reason
				: "Nothing in this time");
}

static void draw(struct screen *screen)
{
	size_t lines = MAX(LINES - HEAD_LINES - 1, 1);
	scoped(memory) char *keys = concat(
		"Tab, 1-7 view   Up, Down choose   Enter open   Esc back   q quit   ",
		screen->profile && screen->sheet.status ? status_name(screen->sheet.status) : "",
		NULL);

	erase();
	draw_head(screen);
	screen->detail_row =
		MIN(screen->detail_row, screen->detail.count - MIN(screen->detail.count, lines));
	for (size_t i = 0; i < lines && screen->detail_row + i < screen->detail.count; i++)
		terminal_put_line(HEAD_LINES + (int)i, A_NORMAL,
				  screen->detail.items[screen->detail_row + i]);
	if (!screen->detail.count && screen->profile)
		draw_table(screen);
	terminal_put_line(MAX(LINES - 1, HEAD_LINES), A_DIM, keys);
}

static void add_wrapped(struct screen *screen, const char *title, const char *text)
{
	scoped(memory) char *words = concat(title, ": ", text, NULL);
	char **line = vec_push(&screen->detail, xstrdup(""));

	for (char *rest = words, *word; (word = strsep(&rest, " "));) {
		if (**line && text_columns(*line) + strlen(word) + 2 > (size_t)COLS)
			line = vec_push(&screen->detail, xstrdup(" "));
		*line = reconcat(*line, *line, **line ? " " : "", word, NULL);
	}
}

static void add_shapes(struct screen *screen, const char *name)
{
	scoped(sheet) struct sheet shapes =
		sheet_of(sheet_kind_named("shapes"), screen->profile, SIZE_MAX);

	vec_push(&screen->detail, xstrdup(""));
	vec_push(&screen->detail, sheet_line(&shapes, SIZE_MAX, COLS - 1));
	for (size_t i = 0; i < shapes.stacks.count; i++) {
		if (strcmp(sheet_row(&shapes, i)->text, name) == 0)
			vec_push(&screen->detail, sheet_line(&shapes, i, COLS - 1));
	}
}

static uint32_t heaviest_stack_of(const struct profile *profile, const char *function)
{
	struct weighted_stack heaviest = {};

	vec_for_each(row, &profile->cpu.stacks) {
		if (row->weight > heaviest.weight &&
		    strcmp(profile_string(
				   profile,
				   dictionary_top(&profile->dictionary, row->stack)->function),
			   function) == 0)
			heaviest = *row;
	}
	return heaviest.stack;
}

/* A process becomes the subject of every view. Any other row shows all that is known of it. */
static void open_row(struct screen *screen)
{
	const struct sheet *sheet = &screen->sheet;
	const struct cell *cells = sheet_row(sheet, screen->row);
	uint32_t stack = sheet->stacks.items[screen->row];

	if (strcmp(sheet->kind->name, "processes") == 0) {
		screen->pid = (uint32_t)cells->number;
		screen->tab = profile_measured(screen->profile, SOURCE_OPS) ? 1 : 2;
		screen->row = 0;
		refill(screen);
		return;
	}
	for (size_t i = 0; i < sheet->width; i++)
		add_wrapped(
			screen, sheet->kind->columns[i].title,
			sheet->kind->columns[i].unit
				? sheet_figure(cells[i].number, sheet->kind->columns[i].unit).text
				: cells[i].text);
	if (strcmp(sheet->kind->name, "ops") == 0)
		add_shapes(screen, cells->text);
	if (strcmp(sheet->kind->name, "functions") == 0)
		stack = heaviest_stack_of(screen->profile, cells->text);
	if (stack)
		vec_push(&screen->detail, xstrdup("Stack, innermost first:"));
	for (; stack; stack = dictionary_caller(&screen->profile->dictionary, stack)) {
		scoped(memory) char *label = report_stack_label(screen->profile, stack);

		vec_push(&screen->detail, concat("  ", label, NULL));
	}
}

static void show_tab(struct screen *screen, size_t tab)
{
	close_detail(screen);
	screen->tab = tab % ARRAY_SIZE(tabs);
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
	else if (key >= '1' && key < '1' + (int)ARRAY_SIZE(tabs))
		show_tab(screen, key - '1');
	else if (key == '\t' || key == KEY_RIGHT)
		show_tab(screen, screen->tab + 1);
	else if (key == KEY_BTAB || key == KEY_LEFT)
		show_tab(screen, screen->tab + ARRAY_SIZE(tabs) - 1);
	else if (key == KEY_ESCAPE || key == KEY_BACKSPACE || key == '\177')
		go_back(screen);
	else if ((key == '\n' || key == KEY_ENTER) && !screen->detail.count &&
		 screen->row < screen->sheet.stacks.count)
		open_row(screen);
	else
		terminal_move_row(row, key);
}

int screen_run(struct window *window, struct error *err)
{
	scoped(terminal) struct terminal terminal = {};
	struct screen screen = { window };
	int result = terminal_open(&terminal, err);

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
	return result;
}
