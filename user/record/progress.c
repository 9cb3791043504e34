#include "record/progress.h"

#include <sys/ioctl.h>

#include "base/util.h"

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define DOWN_OR_SCROLL "\033D"
#define UP "\033[A"
#define ERASE_RIGHT "\033[K"
#define GO_TO_ROW "\033[%d;1H"
#define SCROLL_ABOVE_ROW "\033[1;%dr"
#define SCROLL_EVERYWHERE "\033[r"

void progress_show(struct progress *progress, const char *line)
{
	struct winsize size = {};
	int columns;

	if (tcgetpgrp(STDERR_FILENO) != getpgrp() || strcmp(getenv("TERM") ?: "", "dumb") == 0)
		return;
	ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
	columns = (size.ws_col ?: 80) - 1;
	progress->is_shown = true;
	if (!progress->shares_terminal || size.ws_row < 4) {
		fprintf(stderr, "\r%.*s" ERASE_RIGHT "\r", columns, line);
		return;
	}
	if (progress->reserved_row != size.ws_row)
		fprintf(stderr, DOWN_OR_SCROLL UP SAVE_CURSOR SCROLL_ABOVE_ROW RESTORE_CURSOR,
			size.ws_row - 1);
	progress->reserved_row = size.ws_row;
	fprintf(stderr, SAVE_CURSOR GO_TO_ROW "%.*s" ERASE_RIGHT RESTORE_CURSOR, size.ws_row,
		columns, line);
}

void progress_clear(struct progress *progress)
{
	if (progress->reserved_row)
		fprintf(stderr, SAVE_CURSOR SCROLL_EVERYWHERE GO_TO_ROW ERASE_RIGHT RESTORE_CURSOR,
			progress->reserved_row);
	else if (progress->is_shown)
		fputs(ERASE_RIGHT, stderr);
	progress->reserved_row = 0;
	progress->is_shown = false;
}
