/* What tells a secret from any other argument: the name that it is given under, and its looks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A piece of a text, with no NUL of its own. */
struct slice {
	const char *bytes;
	size_t size_bytes;
};

/* In any letter case. The endings end with NULL. */
bool slice_ends_with_any(struct slice word, const char *const *endings);

enum secrecy {
	SECRECY_NONE,	   /* --max-tokens, --tokenizer, --eos-token */
	SECRECY_IF_RANDOM, /* --key, --auth, SECRET_KEY_BASE */
	SECRECY_SURE,	   /* --api-key, HF_TOKEN, db.password, Authorization */
};

/* The name of an option, a variable, a header or a field, in any letter case and spelling. */
enum secrecy secrecy_of_name(struct slice name);

/* Whether a value under such a name is a secret. A flag such as "true" or "2" is none. */
bool secrecy_covers(enum secrecy secrecy, struct slice value);

/* Whether it looks generated, as a key does, and is no word, path or file name. */
bool secrecy_looks_random(struct slice value);

/* If text begins with a token whose prefix gives it away, such as hf_ or sk-, its size, or 0. */
size_t secrecy_known_token_bytes(struct slice text);
