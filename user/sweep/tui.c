#include "sweep/tui.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "live/terminal.h"
#include "sweep/tables.h"

#define HEAD_LINES 3

struct tui {
	struct form_field *fields;
	size_t field_count;
	const word_vec *other_arguments;
	size_t field;
	bool shows_results;
	bool shows_cell;
	size_t row;
	cJSON *cells;
	char state[512];
	pid_t sweep; /* or 0 */
	FILE *events;
	int messages;
	bool is_over;
};

static word_vec arguments_of(const struct tui *tui)
{
	word_vec words = {};

	words_add_copies(&words, "opscope", "sweep", "--events");
	vec_for_each(word, tui->other_arguments)
		words_add_copies(&words, *word);
	for (const struct form_field *field = tui->fields; field < tui->fields + tui->field_count;
	     field++) {
		char **command = *field->text && !*field->option ? buildargv(field->text) : NULL;

		if (*field->text)
			words_add(&words, concat("--", field->option, command ? NULL : "=",
						 field->text, NULL));
		for (char **word = command; word && *word; word++)
			words_add_copies(&words, *word);
		freeargv(command);
	}
	return words;
}

static void start_sweep(struct tui *tui)
{
	scoped(words) word_vec words = arguments_of(tui);
	int ends[2];

	if (ftruncate(tui->messages, 0) != 0 || pipe2(ends, O_CLOEXEC) != 0)
		return;
	tui->sweep = fork();
	if (tui->sweep == 0) {
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		dup2(ends[1], STDOUT_FILENO);
		dup2(tui->messages, STDERR_FILENO);
		execv("/proc/self/exe", words.items);
		_exit(EXIT_FAILURE);
	}
	close(ends[1]);
	tui->events = fdopen(ends[0], "r");
	setvbuf(tui->events, NULL, _IONBF, 0);
	tui->shows_results = true;
	snprintf(tui->state, sizeof(tui->state), "starting");
}

/* A plan that is refused goes back to the form, with the reason. */
static void end_sweep(struct tui *tui)
{
	int status = -1;

	fclose(tui->events);
	tui->events = NULL;
	if (tui->sweep > 0)
		waitpid(tui->sweep, &status, 0);
	tui->sweep = 0;
	if (!status)
		return;
	memset(tui->state, 0, sizeof(tui->state));
	if (pread(tui->messages, tui->state, sizeof(tui->state) - 1, 0) > 0)
		*strchrnul(tui->state, '\n') = '\0';
	tui->shows_results = cJSON_GetArraySize(tui->cells);
}

static void take_event(struct tui *tui)
{
	scoped(memory) char *line = NULL;
	scoped(json) cJSON *event =
		getline(&line, &(size_t){ 0 }, tui->events) > 0 ? cJSON_Parse(line) : NULL;
	const char *name = result_text(event, "name");

	if (!event) {
		end_sweep(tui);
		return;
	}
	if (member(event, "cells")) {
		cJSON_Delete(tui->cells);
		tui->cells = cJSON_DetachItemFromObject(event, "cells");
	}
	if (member(event, "cell"))
		cJSON_AddItemToArray(tui->cells, cJSON_DetachItemFromObject(event, "cell"));
	snprintf(tui->state, sizeof(tui->state), "%.0f of %.0f cells%s%s%s",
		 result_number(event, "done"), result_number(event, "total"),
		 *name			      ? ", running "
		 : member(event, "directory") ? ", finished and audited in "
					      : "",
		 name, result_text(event, "directory"));
}

static void draw_form(const struct tui *tui)
{
	for (size_t i = 0; i < tui->field_count; i++) {
		const struct form_field *field = &tui->fields[i];
		scoped(memory) char *line =
			string_printf("%-12s %s%s", *field->option ? field->option : "command",
				      field->text, i == tui->field ? "_" : "");

		terminal_put_line(HEAD_LINES + (int)i, i == tui->field ? A_REVERSE : A_NORMAL,
				  line);
	}
	terminal_put_line(HEAD_LINES + (int)tui->field_count + 1, A_DIM,
			  tui->fields[tui->field].help);
	terminal_put_line(LINES - 1, A_DIM,
			  "Type to edit   Up, Down choose   Ctrl-U clear   Enter run   Tab results "
			  "  Esc quit");
}

static void draw_cell(const cJSON *cell)
{
	int line = HEAD_LINES;

	for (const struct figure_column *figure = figure_columns; figure->key; figure++) {
		double number = result_number(cell, figure->key);
		const char *words = result_text(cell, figure->key);
		scoped(memory) char *text =
			string_printf("%-28s %s", figure->key,
				      *words ? words : figure_of(number, figure->unit).text);

		if ((isfinite(number) || *words) && !strstr(figure->key, "_low_") &&
		    !strstr(figure->key, "_high_"))
			terminal_put_line(line++, A_NORMAL, text);
	}
}

static void draw_results(struct tui *tui)
{
	scoped(sheet) struct sheet sheet = tables_summary(tui->cells);

	if (tui->shows_cell && sheet.rows.count)
		draw_cell(cJSON_GetArrayItem(tui->cells, (int)tui->row));
	else if (sheet.rows.count)
		terminal_put_sheet(HEAD_LINES - 1, &sheet, &tui->row);
	terminal_put_line(LINES - 1, A_DIM,
			  "Up, Down choose   Enter open or close   Tab plan   s stop   q quit");
}

static void edit(struct tui *tui, int key)
{
	char *text = tui->fields[tui->field].text;
	size_t length = strlen(text);

	if (key == KEY_DOWN || key == KEY_UP) {
		tui->field = (tui->field + (key == KEY_DOWN ? 1 : tui->field_count - 1)) %
			     tui->field_count;
	} else if (key == KEY_BACKSPACE || key == '\177' || key == '\b') {
		while (length && (text[--length] & 0xc0) == 0x80)
			;
		text[length] = '\0';
	} else if (key == CONTROL('U')) {
		*text = '\0';
	} else if (key == '\n' && !tui->sweep) {
		start_sweep(tui);
	} else if (key >= ' ' && key <= UINT8_MAX && length + 1 < sizeof(tui->fields->text)) {
		text[length] = (char)key;
		text[length + 1] = '\0';
	}
	tui->is_over = key == KEY_ESCAPE;
}

static void take_key(struct tui *tui, int key)
{
	if (key == '\t')
		tui->shows_results = !tui->shows_results;
	else if (!tui->shows_results)
		edit(tui, key);
	else if (key == '\n' || key == KEY_ESCAPE)
		tui->shows_cell = key == '\n' && !tui->shows_cell;
	else if (key == 's' && tui->sweep > 0)
		kill(tui->sweep, SIGINT);
	else if (key == 'q')
		tui->is_over = true;
	else if (!tui->shows_cell)
		terminal_move_row(&tui->row, key);
}

int tui_run(struct form_field *fields, size_t count, const word_vec *other_arguments,
	    struct error *err)
{
	scoped(fd) int messages = memfd_create("messages", MFD_CLOEXEC);
	struct tui tui = { fields, count, other_arguments, .cells = cJSON_CreateArray(),
			   .messages = messages };
	scoped(terminal) struct terminal terminal = {};
	int result = terminal_open(&terminal, err);

	fcntl(messages, F_SETFL, O_APPEND);
	while (!result && !tui.is_over) {
		bool has_event;

		erase();
		terminal_put_line(0, A_BOLD, "opscope sweep");
		terminal_put_line(1, A_NORMAL, tui.state);
		if (tui.shows_results)
			draw_results(&tui);
		else
			draw_form(&tui);
		has_event = terminal_wait(&terminal, tui.events ? fileno(tui.events) : -1);
		for (int key; !tui.is_over && (key = getch()) != ERR;)
			take_key(&tui, key);
		if (has_event)
			take_event(&tui);
		tui.is_over |= terminal.is_over;
	}
	if (tui.sweep > 0 && kill(tui.sweep, SIGINT) == 0)
		end_sweep(&tui);
	cJSON_Delete(tui.cells);
	return result;
}
