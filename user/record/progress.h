/* The progress line, which is shown if stderr is a terminal and we are in its foreground. */
#pragma once

#include <stdbool.h>

struct progress {
	/* A launched command writes to the terminal too, so the line is kept out of its way. */
	bool shares_terminal;
	bool is_shown;
	int reserved_row;
};

void progress_show(struct progress *progress, const char *line);
void progress_clear(struct progress *progress);
