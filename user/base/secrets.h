/*
 * Masks what is plainly a secret in a command: the value of --api-key or HF_TOKEN, a password in a
 * URL, an Authorization header. Each secret becomes ***, and all other bytes stay as they are. The
 * caller frees each result.
 */
#pragma once

#include <stddef.h>

/* A command as a shell would need it typed. It may have been cut off anywhere. */
char *secrets_mask_line(const char *text);

/* The same for a command's words, which are not quoted. freeargv() frees the result. */
char **secrets_mask_words(const char *const *command, size_t count);

/* A sentence, in which only each word is judged by itself: "token" there names nothing. */
char *secrets_mask_message(const char *text);

/* A line that a program has printed. It is masked as a command is, and so is whatever it repeats of
 * the secrets in its own command's words. */
char *secrets_mask_output(const char *text, const char *const *command, size_t count);
