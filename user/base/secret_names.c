#include "base/secret_names.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/util.h"

#define MAX_NAME_BYTES 128
#define MIN_RANDOM_BYTES 16
#define MIN_CASE_CHANGES 5
#define MIN_TOKEN_BYTES 20 /* after its prefix */

/* These are globs, for names that are spelt in lower case with "-" around each word. */
#define SECRET_ENDINGS \
	"token|password|passwd|passphrase|secret|apikey|authkey|accesskey|secretkey|authorization"
#define SECRET_WORDS "pass|pwd|pw|sshpass|requirepass|masterauth|cookie|bearer|jwt"
#define KINDS_OF_KEY                                                                           \
	"api|secret|access|private|license|licence|auth|account|master|encryption|app|client|" \
	"session|signing|subscription|service|admin"
#define DOUBTFUL_WORDS "key|keys|tokens|auth|sig|signature|pat|credential|credentials|creds"
/* A language model's tokens, and flags such as --no-password, whose next word is not their value.
 */
#define KINDS_OF_MODEL_TOKEN                                                                     \
	"eos|bos|eot|pad|unk|mask|sep|cls|stop|start|end|max|min|num|n|per|first|last|next|new|" \
	"special|image|placeholder|initializer|input|output|prompt"
#define FLAG_VERBS "no|ask|skip|show|disable|without"

static bool matches(const char *glob, const char *text)
{
	return fnmatch(glob, text, FNM_EXTMATCH) == 0;
}

/* "hfToken", "--hf-token" and "HF_TOKEN_2" all become "-hf-token-". A long name loses its start. */
static void spell_plainly(struct slice name, char plain[static 2 * MAX_NAME_BYTES + 3])
{
	size_t used = 0;

	plain[used++] = '-';
	for (size_t i = name.size_bytes - MIN(name.size_bytes, MAX_NAME_BYTES); i < name.size_bytes;
	     i++) {
		unsigned char letter = name.bytes[i];
		bool begins_word =
			isupper(letter) && i && islower((unsigned char)name.bytes[i - 1]);

		if ((!isalpha(letter) || begins_word) && plain[used - 1] != '-')
			plain[used++] = '-';
		if (isalpha(letter))
			plain[used++] = (char)tolower(letter);
	}
	if (plain[used - 1] != '-')
		plain[used++] = '-';
	plain[used] = '\0';
}

/* This runs for each word of each exec on a host, and nearly all fail this cheap test. */
static bool may_be_secret(const char *plain)
{
	static const char *const stems[] = { "token", "pass", "secret", "key", "auth",	 "-pw",
					     "-pat-", "-sig", "cookie", "jwt", "bearer", "cred" };

	for (size_t i = 0; i < ARRAY_SIZE(stems); i++) {
		if (strstr(plain, stems[i]))
			return true;
	}
	return false;
}

enum secrecy secrecy_of_name(struct slice name)
{
	char plain[2 * MAX_NAME_BYTES + 3];

	spell_plainly(name, plain);
	if (!may_be_secret(plain) || matches("-@(" FLAG_VERBS ")-*", plain))
		return SECRECY_NONE;
	if (matches("*-@(" KINDS_OF_MODEL_TOKEN ")-token-", plain) || strcmp(plain, "-pwd-") == 0)
		return SECRECY_IF_RANDOM;
	if (matches("*@(" SECRET_ENDINGS ")-", plain) || matches("*-@(" SECRET_WORDS ")-", plain) ||
	    matches("*-@(" KINDS_OF_KEY ")-@(key|keys|tokens)-", plain))
		return SECRECY_SURE;
	if (matches("*-@(" SECRET_ENDINGS "|" DOUBTFUL_WORDS ")-*", plain))
		return SECRECY_IF_RANDOM;
	return SECRECY_NONE;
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
	char text[16];

	if (secrecy != SECRECY_SURE)
		return secrecy == SECRECY_IF_RANDOM && secrecy_looks_random(value);
	if (value.size_bytes >= sizeof(text))
		return true;
	snprintf(text, sizeof(text), "%.*s", (int)value.size_bytes, value.bytes);
	/* The last is a sweep's placeholder. */
	return !matches("@(|[0-9]|[0-9][0-9]|[0-9][0-9][0-9]|[Tt]rue|[Ff]alse|null|None|{size})",
			text);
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
