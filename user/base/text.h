/* Text for people: untrusted names made safe to show, and figures with their units. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A copy in valid UTF-8, with U+FFFD for each bad sequence. The caller frees it. */
char *text_as_utf8(const char *bytes, size_t size_bytes);

/*
 * A copy that stays on one line and cannot drive a terminal. If it is wider than max_columns, its
 * middle becomes an ellipsis. The caller frees it.
 */
char *text_printable(const char *text, size_t max_columns);

size_t text_columns(const char *text);

/* Words joined as a shell would need them typed. They end with NULs, as in /proc/PID/cmdline. */
char *text_command_line(const char *words, size_t size_bytes);

/* Returned by value, so that `figure_bytes(n).text` can be an argument of printf. */
struct figure {
	char text[32];
};

struct figure figure_duration(uint64_t ns);
struct figure figure_bytes(uint64_t bytes);
struct figure figure_count(uint64_t count);
struct figure figure_percent(double part, double whole);
