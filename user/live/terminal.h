/* The whole terminal, through ncurses, restored however the program is asked to end. */
#pragma once

#include <curses.h>

#include "base/signals.h"
#include "report/text.h"

#define KEY_ESCAPE 27
#define CONTROL(letter) ((letter)&31)

struct terminal {
	SCREEN *screen;
	struct signals *signals;
	bool is_over; /* a signal has come, or it has hung up */
};

/* Blocks the signals that would end the program, for good. */
int terminal_open(struct terminal *terminal, struct error *err);
void terminal_cleanup(struct terminal *terminal);

/* Shows what was drawn, and waits for a key, a resize or the descriptor. Returns whether that is
 * ready. */
bool terminal_wait(struct terminal *terminal, int fd);

/* The text may be anyone's. What does not fit is left out. */
void terminal_put_line(int y, int attributes, const char *text);
/* From that line to the last but one, scrolled to the chosen row, which it keeps within the sheet.
 */
void terminal_put_sheet(int y, const struct sheet *sheet, size_t *row);
void terminal_move_row(size_t *row, int key);
