/*
 * Each byte of a text has a flag that says whether it is secret. A line is split into words as a
 * shell would split it, the rules flag bytes of those words, and the flags are carried back to the
 * line. A word with blanks in it, such as the script of `sh -c`, is itself taken for a line.
 */
#include "base/secrets.h"

#include <ctype.h>

#include "base/secret_names.h"
#include "base/vec.h"
#include "events.h"

#define MASK "***"
#define BLANKS " \t\r\n"
#define SEPARATORS BLANKS ";&|()<>`"
#define MAX_DEPTH 6
#define MIN_REPEATED_BYTES 4

struct word {
	const char *text;
	size_t size_bytes;
	bool *is_secret; /* for each byte */
	bool may_be_cut; /* at its end */
};

typedef vec(struct word) word_list;

/* A line without its quotes, and with a NUL after each word. */
struct split_line {
	vec(char) bytes;
	vec(size_t) origins; /* for each byte, its offset in the line */
	bool *is_secret;
	word_list words;
};

static void mark_line(const struct word *line, int depth);

static void hide(const struct word *word, size_t start, size_t end)
{
	for (size_t i = start; i < end; i++)
		word->is_secret[i] = true;
}

static struct slice slice_of(const struct word *word, size_t start, size_t end)
{
	return (struct slice){ word->text + start, end - start };
}

static bool is_name_byte(char byte)
{
	return isalnum((unsigned char)byte) || byte == '_' || byte == '-' || byte == '.';
}

/* The offset of the first of these bytes from start on, or else of the word's end. */
static size_t find_any(const struct word *word, size_t start, const char *bytes)
{
	return start + strcspn(word->text + start, bytes);
}

/*
 * start is where the user or the host begins. People put any of "/?#@" in a password unescaped, so
 * it is taken to end at the last "@".
 */
static void mark_url(const struct word *word, size_t start)
{
	size_t host_end = find_any(word, start, BLANKS "/?#\"'"),
	       colon = find_any(word, start, BLANKS "/?#\"':"), end, at = 0;
	const char *text = word->text, *next_url = strstr(text + start, "://");
	bool has_password = text[colon] == ':' && text[start] != '[';
	bool has_port = has_password && colon + 1 < host_end &&
			(colon + 1 + strspn(text + colon + 1, "0123456789") == host_end ||
			 starts_with(text + colon, ":{port}"));

	end = has_password && !has_port ? find_any(word, start, BLANKS) : host_end;
	if (next_url)
		end = MIN(end, (size_t)(next_url - text));
	for (size_t i = start; i < end; i++) {
		if (text[i] == '@' && !starts_with(text + i, "@sha256:"))
			at = i;
	}
	if (at && has_password && colon < at)
		hide(word, colon + 1, at);
	if (at && secrecy_looks_random(slice_of(word, start, MIN(colon, at))))
		hide(word, start, MIN(colon, at));
	/* The "@" may have been cut off. */
	if (word->may_be_cut && host_end == word->size_bytes)
		hide(word, start, host_end);
	else if (word->may_be_cut && end == word->size_bytes)
		hide(word, colon + 1, end);
}

/* Where an unquoted value ends, by what stands before its name. */
static size_t end_of_value(const struct word *word, size_t name, size_t value)
{
	const char *before = word->text + name - (name ? 1 : 0);

	/* The word is NAME=VALUE or --env=NAME=VALUE, so the value is all the rest. */
	if (!name || (*before == '=' && find_any(word, 0, BLANKS) > name))
		return word->size_bytes;
	if (*before == '?' || *before == '&')
		return find_any(word, value, BLANKS "&#\"'");
	if (*before == ',' || *before == ';')
		return find_any(word, value, *before == ',' ? BLANKS "," : BLANKS ";");
	if (*before == '"' || *before == '\'')
		return find_any(word, value, *before == '"' ? BLANKS ",}\"" : BLANKS ",}'");
	return find_any(word, value, BLANKS);
}

static size_t end_of_quoted(const struct word *word, size_t quote)
{
	size_t end = quote + 1;

	while (end < word->size_bytes && word->text[end] != word->text[quote])
		end += word->text[end] == '\\' && end + 1 < word->size_bytes ? 2 : 1;
	return end;
}

/* With no blank after it, a colon mostly separates a name from a tag, a port or a path. */
static bool is_header(struct slice name)
{
	return slice_ends_with_any(
		name, (const char *[]){ "authorization", "cookie", "-key", "-token", NULL });
}

/* NAME=VALUE, NAME: VALUE or "NAME":"VALUE", where the name is from name to name_end. */
static void mark_assignment(const struct word *word, size_t name, size_t name_end)
{
	const char *text = word->text;
	bool is_quoted = text[name_end] == '"' || text[name_end] == '\'';
	size_t sign = is_quoted ? name_end + 1 : name_end, value = sign + 1, end;
	enum secrecy secrecy;

	if (text[sign] != '=' && text[sign] != ':')
		return;
	secrecy = secrecy_of_name(slice_of(word, name, name_end));
	if (text[sign] == ':') {
		value += strspn(text + value, " ");
		if (value == sign + 1 && !is_quoted && !is_header(slice_of(word, name, name_end)))
			return;
	}
	if (secrecy == SECRECY_NONE)
		return;
	end = end_of_value(word, name, value);
	if (end < word->size_bytes || name) {
		if (text[value] == '"' || text[value] == '\'')
			end = end_of_quoted(word, value++);
	}
	/* What is left of a key that was cut no longer looks like one. */
	if (secrecy_covers(secrecy, slice_of(word, value, end)) ||
	    (word->may_be_cut && end == word->size_bytes))
		hide(word, value, end);
}

/* The rules that need no other word. A script's assignments are found in its own words. */
static void mark_within(const struct word *word, bool is_script)
{
	for (size_t i = 0; i < word->size_bytes;) {
		size_t end = i;

		while (is_name_byte(word->text[end]))
			end++;
		if (end == i) {
			i++;
			continue;
		}
		hide(word, i, i + secrecy_known_token_bytes(slice_of(word, i, word->size_bytes)));
		if (starts_with(word->text + end, "://"))
			mark_url(word, end + strlen("://"));
		else if (!is_script)
			mark_assignment(word, i, end);
		i = end;
	}
}

/* Without what surrounds an item of a list or a dictionary in a script. */
static struct slice bare(const struct word *word)
{
	size_t start = strspn(word->text, "[{"), end = word->size_bytes;

	while (end > start && strchr(",]}", word->text[end - 1]))
		end--;
	return slice_of(word, start, end);
}

static bool is_name(struct slice slice)
{
	for (size_t i = 0; i < slice.size_bytes; i++) {
		if (!is_name_byte(slice.bytes[i]))
			return false;
	}
	return slice.size_bytes > 0;
}

static bool is_option(const struct word *word)
{
	struct slice name = bare(word);

	return is_name(name) && *name.bytes == '-';
}

/* What the words before it say of a word: `--token X`, `token: X`, `token = X` or `Bearer X`. */
static enum secrecy secrecy_by_position(const struct word *word, size_t index)
{
	struct slice name = index ? bare(word - 1) : (struct slice){};

	if (!name.size_bytes)
		return SECRECY_NONE;
	if (strcasecmp(word[-1].text, "bearer") == 0 || strcasecmp(word[-1].text, "basic") == 0) {
		if (index > 1 && strcasestr(word[-2].text, "authorization"))
			return SECRECY_SURE;
		return SECRECY_IF_RANDOM;
	}
	if (index > 1 && strcmp(word[-1].text, "=") == 0)
		name = bare(word - 2);
	else if (name.bytes[name.size_bytes - 1] == ':')
		name.size_bytes--;
	else if (*name.bytes != '-')
		return SECRECY_NONE;
	return is_name(name) ? secrecy_of_name(name) : SECRECY_NONE;
}

/* USER:PASSWORD, as many clients take it. A container's UID:GID is none. */
static void mark_login(const struct word *word, size_t start)
{
	size_t colon = find_any(word, start, ":/" BLANKS);
	const char *password = word->text + colon + 1;

	if (word->text[colon] == ':' && *password != '/' &&
	    password[strspn(password, "0123456789")])
		hide(word, colon + 1, word->size_bytes);
}

static bool is_login_option(const char *text, size_t size_bytes)
{
	static const char *const names[] = { "-u", "--user", "--proxy-user", "--auth", "--creds" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (strlen(names[i]) == size_bytes && starts_with(text, names[i]))
			return true;
	}
	return false;
}

/* `sh -c`, `bash -lc` and `python -c` alike. */
static bool introduces_script(const struct word *word)
{
	return word->size_bytes >= 2 && word->text[0] == '-' && word->text[1] != '-' &&
	       word->text[word->size_bytes - 1] == 'c';
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it */
static void mark_words(const word_list *words, int depth)
{
	bool follows_secret = false;

	for (size_t i = 0; i < words->count; i++) {
		const struct word *word = &words->items[i];
		enum secrecy secrecy = secrecy_by_position(word, i);
		size_t sign = find_any(word, 0, "=");
		bool is_script = i && introduces_script(word - 1) && depth < MAX_DEPTH;
		/* A flag such as --use-auth-token has no value, and the next option follows it. */
		bool is_next_option =
			starts_with(word->text, "--") || (is_option(word) && word->size_bytes == 2);

		/* Some options take several keys. */
		if (follows_secret && secrecy == SECRECY_NONE && sign == word->size_bytes &&
		    is_name(bare(word)))
			secrecy = SECRECY_IF_RANDOM;
		if (word->may_be_cut && secrecy == SECRECY_IF_RANDOM)
			secrecy = SECRECY_SURE;
		follows_secret = !is_next_option &&
				 secrecy_covers(secrecy, slice_of(word, 0, word->size_bytes));
		if (follows_secret)
			hide(word, 0, word->size_bytes);
		if (i && is_login_option(word[-1].text, word[-1].size_bytes))
			mark_login(word, 0);
		if (sign < word->size_bytes && is_login_option(word->text, sign))
			mark_login(word, sign + 1);
		mark_within(word, is_script);
		if (depth < MAX_DEPTH && (is_script || strpbrk(word->text, BLANKS)))
			mark_line(word, depth + 1);
	}
}

static void push_byte(struct split_line *split, char byte, size_t origin)
{
	vec_push(&split->bytes, byte);
	vec_push(&split->origins, origin);
}

static void remove_quotes(struct split_line *split, const struct word *line)
{
	bool is_in_word = false;
	char quote = '\0';

	for (size_t i = 0; i < line->size_bytes; i++) {
		char byte = line->text[i], next = line->text[i + 1];
		bool is_escape = byte == '\\' && next && quote != '\'' &&
				 (!quote || strchr("\"\\$`\n", next));

		if (is_escape && next == '\n') {
			i++;
			continue;
		}
		if (!quote && strchr(SEPARATORS, byte)) {
			if (is_in_word)
				push_byte(split, '\0', i);
			is_in_word = false;
			continue;
		}
		is_in_word = true;
		if (is_escape)
			push_byte(split, next, ++i);
		else if (byte == quote)
			quote = '\0';
		else if (!quote && (byte == '\'' || byte == '"'))
			quote = byte;
		else
			push_byte(split, byte, i);
	}
	if (is_in_word)
		push_byte(split, '\0', line->size_bytes);
}

static void split_line_cleanup(struct split_line *split)
{
	vec_free(&split->bytes);
	vec_free(&split->origins);
	vec_free(&split->words);
	free(split->is_secret);
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it */
static void mark_line(const struct word *line, int depth)
{
	scoped(split_line) struct split_line split = {};

	remove_quotes(&split, line);
	split.is_secret = xcalloc(split.bytes.count + 1, sizeof(bool));
	for (size_t i = 0; i < split.bytes.count; i += vec_last(&split.words)->size_bytes + 1)
		vec_push(&split.words, { split.bytes.items + i, strlen(split.bytes.items + i),
					 split.is_secret + i });
	if (split.words.count)
		vec_last(&split.words)->may_be_cut = line->may_be_cut;
	mark_words(&split.words, depth);
	for (size_t i = 0; i < split.bytes.count; i++) {
		size_t origin = split.origins.items[i];

		if (!split.is_secret[i])
			continue;
		line->is_secret[origin] = true;
		/* The backslash that escapes it goes with it. */
		if (origin && line->text[origin - 1] == '\\')
			line->is_secret[origin - 1] = true;
	}
}

static struct word word_of(const char *text)
{
	return (struct word){ text, strlen(text), xcalloc(strlen(text) + 1, sizeof(bool)) };
}

static void word_cleanup(struct word *word)
{
	free(word->is_secret);
}

static char *masked(const struct word *word)
{
	vec(char) out = {};

	for (size_t i = 0; i < word->size_bytes; i++) {
		if (!word->is_secret[i])
			vec_push(&out, word->text[i]);
		else if (!i || !word->is_secret[i - 1])
			vec_append(&out, MASK, strlen(MASK));
	}
	vec_push(&out, '\0');
	return out.items;
}

char *secrets_mask_line(const char *text)
{
	scoped(word) struct word line = word_of(text);

	/* A capture holds COMMAND_BYTES of a command, of which the last may be a NUL. */
	line.may_be_cut = line.size_bytes >= COMMAND_BYTES - 1;
	mark_line(&line, 0);
	return masked(&line);
}

static void marked_words_cleanup(word_list *words)
{
	vec_for_each(word, words)
		word_cleanup(word);
	vec_free(words);
}

static word_list mark_command(const char *const *command, size_t count)
{
	word_list words = {};

	for (size_t i = 0; i < count; i++) {
		struct word word = word_of(command[i]);

		vec_push(&words, word);
	}
	mark_words(&words, 0);
	return words;
}

char **secrets_mask_words(const char *const *command, size_t count)
{
	scoped(marked_words) word_list words = mark_command(command, count);
	char **copies = xcalloc(count + 1, sizeof(*copies));

	for (size_t i = 0; i < count; i++)
		copies[i] = masked(&words.items[i]);
	return copies;
}

char *secrets_mask_message(const char *text)
{
	scoped(word) struct word message = word_of(text);

	for (size_t i = 0, end; i < message.size_bytes; i = end + 1) {
		scoped(memory) char *piece = xstrndup(text + i, strcspn(text + i, BLANKS));

		end = i + strlen(piece);
		mark_within(&(struct word){ piece, end - i, message.is_secret + i }, false);
	}
	return masked(&message);
}

static void hide_repeats(const struct word *output, const char *secret, size_t size_bytes)
{
	for (size_t i = 0; size_bytes >= MIN_REPEATED_BYTES && i < output->size_bytes; i++) {
		if (strncmp(output->text + i, secret, size_bytes) == 0)
			hide(output, i, i + size_bytes);
	}
}

/* A program may quote only a part of a secret, such as the token of `Bearer X` or one cookie. */
static void hide_repeated_parts(const struct word *output, const char *secret, size_t size_bytes)
{
	for (size_t i = 0, part_bytes; i < size_bytes; i += part_bytes + 1) {
		part_bytes = MIN(strcspn(secret + i, BLANKS ";="), size_bytes - i);
		hide_repeats(output, secret + i, part_bytes);
	}
}

char *secrets_mask_output(const char *text, const char *const *command, size_t count)
{
	scoped(marked_words) word_list words = mark_command(command, count);
	scoped(word) struct word output = word_of(text);
	scoped(memory) char *without_repeats = NULL;

	vec_for_each(word, &words) {
		for (size_t start = 0, end = 0; start < word->size_bytes; start = ++end) {
			while (word->is_secret[end])
				end++;
			hide_repeats(&output, word->text + start, end - start);
			hide_repeated_parts(&output, word->text + start, end - start);
		}
	}
	mark_line(&output, 0);
	without_repeats = masked(&output);
	return secrets_mask_message(without_repeats);
}
