#include "live/terminal.h"

#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>

int terminal_open(struct terminal *terminal, struct error *err)
{
	int result = signals_take(&terminal->signals, (const int[]){ SIGQUIT, SIGWINCH, 0 }, err);

	if (result)
		return result;
	setlocale(LC_CTYPE, "C.UTF-8");
	terminal->screen = newterm(NULL, stdout, stdin);
	if (!terminal->screen)
		return error_set(err, -ENOTTY,
				 "cannot drive the terminal '%s'; set TERM to one such as xterm",
				 getenv("TERM") ?: "");
	cbreak();
	noecho();
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(25);
	curs_set(0);
	return 0;
}

void terminal_cleanup(struct terminal *terminal)
{
	if (!terminal->screen)
		return;
	endwin();
	delscreen(terminal->screen);
}

bool terminal_wait(struct terminal *terminal, int fd)
{
	struct pollfd fds[] = { { STDIN_FILENO, POLLIN },
				{ signals_fd(terminal->signals), POLLIN },
				{ fd, POLLIN } };
	struct signalfd_siginfo info = {};
	struct winsize size;

	refresh();
	poll(fds, ARRAY_SIZE(fds), -1);
	terminal->is_over |= fds[0].revents & (POLLHUP | POLLERR);
	if (fds[1].revents && signals_next(terminal->signals, &info))
		terminal->is_over |= info.ssi_signo != SIGWINCH;
	if (info.ssi_signo == SIGWINCH && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 &&
	    resizeterm(size.ws_row, size.ws_col) == OK)
		clear();
	return fds[2].revents;
}

void terminal_put_line(int y, int attributes, const char *text)
{
	scoped(memory) char *shown = text_printable(text, MAX(COLS - 1, 2));

	if (y >= LINES)
		return;
	attrset(attributes);
	mvhline(y, 0, ' ' | attributes, COLS);
	mvaddstr(y, 0, shown);
	attrset(A_NORMAL);
}

void terminal_put_sheet(int y, const struct sheet *sheet, size_t *row)
{
	size_t room = MAX(LINES - y - 2, 1), first;
	scoped(lines) line_vec lines = {};

	text_add_table(&lines, sheet, COLS - 1);
	*row = MIN(*row, MAX(sheet->rows.count, 1) - 1);
	first = *row - MIN(*row, room - 1);
	terminal_put_line(y, A_UNDERLINE, lines.items[0]);
	for (size_t i = first; i < MIN(sheet->rows.count, first + room); i++)
		terminal_put_line(y + 1 + (int)(i - first), i == *row ? A_REVERSE : A_NORMAL,
				  lines.items[i + 1]);
}

void terminal_move_row(size_t *row, int key)
{
	size_t step = key == KEY_NPAGE || key == KEY_PPAGE ? LINES / 2 : 1;

	if (key == KEY_DOWN || key == 'j' || key == KEY_NPAGE)
		*row += step;
	else if (key == KEY_UP || key == 'k' || key == KEY_PPAGE)
		*row -= MIN(*row, step);
}
