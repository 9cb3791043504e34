/* Failures are a negative errno plus a message that says what failed, why, and what to do. */
#pragma once

struct error {
	char text[1024];
};

/* Fills err and returns code. %m describes errno. */
__attribute__((format(printf, 3, 4))) int error_set(struct error *err, int code, const char *format,
						    ...);
