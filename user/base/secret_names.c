#include "base/secret_names.h"

#include <ctype.h>

#include "base/util.h"

#define MAX_PLAIN_DIGITS 3
#define MIN_RANDOM_BYTES 16
#define MIN_CASE_CHANGES 5
#define MIN_TOKEN_BYTES 20 /* after its prefix */

/* A name's last word may only end with one of these, as in PGPASSWORD. */
static const char *const secret_endings[] = { "token",	   "password",	    "passwd",  "passphrase",
					      "secret",	   "apikey",	    "authkey", "accesskey",
					      "secretkey", "authorization", NULL };
static const char *const secret_words[] = { "pass",	   "pwd",	 "pw",	   "sshpass",
					    "requirepass", "masterauth", "cookie", "bearer",
					    "jwt",	   NULL };
/* A kind of key followed by a key word, such as API_KEY, names a secret. */
static const char *const kinds_of_key[] = { "api",     "secret",     "access",	     "private",
					    "license", "licence",    "auth",	     "account",
					    "master",  "encryption", "app",	     "client",
					    "session", "signing",    "subscription", "service",
					    "admin",   NULL };
static const char *const key_words[] = { "key", "keys", "tokens", NULL };
static const char *const doubtful_words[] = { "auth",	    "sig",	   "signature", "pat",
					      "credential", "credentials", "creds",	NULL };
/* Before "token", these mean a language model's token. */
static const char *const kinds_of_model_token[] = {
	"eos",	 "bos",		"eot",	       "pad",	"unk",	  "mask",   "sep",
	"cls",	 "stop",	"start",       "end",	"max",	  "min",    "num",
	"n",	 "per",		"first",       "last",	"next",	  "new",    "special",
	"image", "placeholder", "initializer", "input", "output", "prompt", NULL
};
/* These begin a flag, such as --no-password, whose next word is not its value. */
static const char *const flag_verbs[] = { "no", "ask", "skip", "show", "disable", "without", NULL };
/* Values that are no secret under any name. The last is a sweep's placeholder. */
static const char *const plain_values[] = { "true", "false", "null", "none", "{size}", NULL };

static bool is_among(struct slice word, const char *const *list)
{
	for (; *list; list++) {
		if (strlen(*list) == word.size_bytes &&
		    strncasecmp(word.bytes, *list, word.size_bytes) == 0)
			return true;
	}
	return false;
}

static bool is_word(struct slice word, const char *text)
{
	return is_among(word, (const char *[]){ text, NULL });
}

bool slice_ends_with_any(struct slice word, const char *const *endings)
{
	for (const char *const *ending = endings; *ending; ending++) {
		size_t length = strlen(*ending);

		if (length <= word.size_bytes &&
		    strncasecmp(word.bytes + word.size_bytes - length, *ending, length) == 0)
			return true;
	}
	return false;
}

/* Takes the first word off a name. "hfToken", "--hf-token" and "HF_TOKEN_2" have the same two. */
static struct slice next_word(struct slice *name)
{
	const unsigned char *bytes = (const unsigned char *)name->bytes;
	size_t start = 0, end;

	while (start < name->size_bytes && !isalpha(bytes[start]))
		start++;
	end = MIN(start + 1, name->size_bytes);
	while (end < name->size_bytes && isalpha(bytes[end]) &&
	       !(isupper(bytes[end]) && islower(bytes[end - 1])))
		end++;
	*name = (struct slice){ name->bytes + end, name->size_bytes - end };
	return (struct slice){ (const char *)bytes + start, end - start };
}

enum secrecy secrecy_of_name(struct slice name)
{
	struct slice word = next_word(&name), last = {}, before_last = {};
	bool is_doubtful = false;

	if (is_among(word, flag_verbs))
		return SECRECY_NONE;
	for (; word.size_bytes; word = next_word(&name)) {
		is_doubtful |= slice_ends_with_any(word, secret_endings) ||
			       is_among(word, key_words) || is_among(word, doubtful_words);
		before_last = last;
		last = word;
	}
	if (is_word(last, "token") && is_among(before_last, kinds_of_model_token))
		return SECRECY_IF_RANDOM;
	/* PWD alone is mostly the working directory. */
	if (is_word(last, "pwd") && !before_last.size_bytes)
		return SECRECY_IF_RANDOM;
	if (slice_ends_with_any(last, secret_endings) || is_among(last, secret_words) ||
	    (is_among(last, key_words) && is_among(before_last, kinds_of_key)))
		return SECRECY_SURE;
	return is_doubtful ? SECRECY_IF_RANDOM : SECRECY_NONE;
}

static bool is_random_run(const char *run, size_t size_bytes)
{
	size_t digits = 0, case_changes = 0;

	for (size_t i = 0; i < size_bytes; i++) {
		if (isdigit((unsigned char)run[i]))
			digits++;
		if (i && isupper((unsigned char)run[i]) && islower((unsigned char)run[i - 1]))
			case_changes++;
	}
	return size_bytes >= MIN_RANDOM_BYTES &&
	       ((digits >= 2 && digits < size_bytes) || case_changes >= MIN_CASE_CHANGES);
}

static size_t alphanumeric_bytes(const char *bytes, size_t size_bytes)
{
	size_t count = 0;

	while (count < size_bytes && isalnum((unsigned char)bytes[count]))
		count++;
	return count;
}

static bool is_uuid(struct slice value)
{
	static const char form[] = "00000000-0000-0000-0000-000000000000";

	for (size_t i = 0; i < value.size_bytes && form[i]; i++) {
		if (form[i] == '-' ? value.bytes[i] != '-'
				   : !isxdigit((unsigned char)value.bytes[i]))
			return false;
	}
	return value.size_bytes == strlen(form);
}

bool secrecy_looks_random(struct slice value)
{
	if (!value.size_bytes || strchr("/.~-", *value.bytes))
		return false;
	for (size_t i = 0, run; i < value.size_bytes; i += run + 1) {
		run = alphanumeric_bytes(value.bytes + i, value.size_bytes - i);
		if (is_random_run(value.bytes + i, run))
			return true;
	}
	return is_uuid(value);
}

bool secrecy_covers(enum secrecy secrecy, struct slice value)
{
	bool is_small_number = value.size_bytes <= MAX_PLAIN_DIGITS;

	if (secrecy != SECRECY_SURE)
		return secrecy == SECRECY_IF_RANDOM && secrecy_looks_random(value);
	for (size_t i = 0; is_small_number && i < value.size_bytes; i++)
		is_small_number = isdigit((unsigned char)value.bytes[i]);
	return !is_small_number && !is_among(value, plain_values);
}

size_t secrecy_known_token_bytes(struct slice text)
{
	static const char *const prefixes[] = {
		"hf_",	       "sk-",	 "ghp_",  "gho_",  "ghs_",
		"github_pat_", "glpat-", "xoxb-", "xoxp-", "nvapi-"
	};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		size_t start, end;

		if (*text.bytes != *prefixes[i])
			continue;
		start = end = strlen(prefixes[i]);
		if (text.size_bytes < start || memcmp(text.bytes, prefixes[i], start) != 0)
			continue;
		while (end < text.size_bytes && (isalnum((unsigned char)text.bytes[end]) ||
						 text.bytes[end] == '_' || text.bytes[end] == '-'))
			end++;
		if (end - start >= MIN_TOKEN_BYTES &&
		    secrecy_looks_random((struct slice){ text.bytes, end }))
			return end;
	}
	return 0;
}
