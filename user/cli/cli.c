#include "cli/cli.h"

#include <math.h>

#include "base/secrets.h"
#include "base/text.h"

#define MAX_DURATION_S (365 * 86400.0)
#define MAX_PID (1 << 22)

void cli_say(const char *format, ...)
{
	scoped(memory) char *message = STRING_OF_ARGUMENTS(format);
	scoped(memory) char *masked = secrets_mask_message(message);
	scoped(memory) char *shown = text_printable(masked, SIZE_MAX);

	fprintf(stderr, "opscope: %s\n", shown);
}

void cli_usage_error(const char *format, ...)
{
	char *message = STRING_OF_ARGUMENTS(format);

	cli_say("%s", message);
	free(message);
	exit(EXIT_USAGE);
}

/* Whether text is word, but for letter case and the blanks around it. */
static bool is_word(const char *text, const char *word)
{
	text += strspn(text, " \t");
	if (strncasecmp(text, word, strlen(word)) != 0)
		return false;
	text += strlen(word);
	return !text[strspn(text, " \t\r\n")];
}

/* A plain decimal, or NAN: strtod alone would take "0x10", "inf" and "-1". */
static double read_number(const char *text, const char **rest)
{
	const char *start = text + strspn(text, " \t");
	scoped(memory) char *digits = xstrndup(start, strspn(start, "0123456789."));
	char *end;
	double value = strtod(digits, &end);

	*rest = start + strlen(digits);
	return end == digits || *end ? NAN : value;
}

uint64_t cli_count(const char *option, const char *text, uint64_t max)
{
	const char *rest;
	double value = read_number(text, &rest);

	if (!(value >= 1 && value <= (double)max) || value != floor(value) || !is_word(rest, ""))
		cli_usage_error("%s takes a whole number from 1 to %lu, not '%s'", option, max,
				text);
	return (uint64_t)value;
}

uint64_t cli_duration_ns(const char *option, const char *text)
{
	static const struct {
		const char *name;
		double seconds;
	} units[] = { { "", 1 },   { "ms", 1e-3 }, { "s", 1 },	 { "sec", 1 },
		      { "m", 60 }, { "min", 60 },  { "h", 3600 } };
	const char *rest;
	double value = read_number(text, &rest);

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (is_word(rest, units[i].name) && value * units[i].seconds <= MAX_DURATION_S)
			return llround(value * units[i].seconds * NS_PER_S);
	}
	cli_usage_error(
		"%s takes a duration of up to a year, such as 500ms, 1.5s, 5m or 2h, not '%s'",
		option, text);
}

/* K, KB and KiB are all 1,024, as people mean by them for memory. */
uint64_t cli_bytes(const char *option, const char *text, uint64_t min_bytes)
{
	static const char *const units[][3] = { { "", "b", "bytes" },
						{ "k", "kb", "kib" },
						{ "m", "mb", "mib" },
						{ "g", "gb", "gib" },
						{ "t", "tb", "tib" } };
	const char *rest;
	double value = read_number(text, &rest);

	for (size_t i = 0; i < ARRAY_SIZE(units) * 3; i++) {
		double bytes = ldexp(value, 10 * (int)(i / 3));

		if (is_word(rest, units[i / 3][i % 3]) && bytes >= (double)min_bytes &&
		    bytes < 0x1p60)
			return llround(bytes);
	}
	cli_usage_error("%s takes a size of at least %s, such as 512K, 1.5M or 2G, not '%s'",
			option, figure_bytes(min_bytes).text, text);
}

void cli_suppressions(const char *path, struct suppressions *suppressions)
{
	struct error err;

	if (suppressions_read(suppressions, path, &err) != 0)
		cli_usage_error("%s", err.text);
}

double cli_real(const char *option, const char *text, double max)
{
	const char *rest;
	double value = read_number(text, &rest);

	if (!(value >= 1e-3 && value <= max) || !is_word(rest, ""))
		cli_usage_error("%s takes a number from 0.001 to %.0f, not '%s'", option, max,
				text);
	return value;
}

double cli_percent(const char *option, const char *text)
{
	const char *rest;
	double value = read_number(text, &rest);

	if (!(value > 0 && value <= 1000) || !(is_word(rest, "") || is_word(rest, "%")))
		cli_usage_error(
			"%s takes a percentage above 0 and up to 1000, such as 5 or 2.5, not '%s'",
			option, text);
	return value;
}

/* pidof separates them with spaces, and pgrep with line ends. */
void cli_pids(const char *option, const char *text, id_vec *pids)
{
	scoped(memory) char *list = xstrdup(text);
	size_t before = pids->count;

	for (char *rest = list, *word; (word = strsep(&rest, ", \t\r\n"));) {
		if (*word)
			vec_push(pids, cli_count(option, word, MAX_PID));
	}
	if (pids->count == before)
		cli_usage_error("%s was given no process id; find one with `pgrep -a NAME`",
				option);
}

int cli_choice(const char *option, const char *text, const char *const *choices)
{
	scoped(memory) char *list = NULL;

	for (int i = 0; choices[i]; i++) {
		if (!*choices[i])
			continue;
		if (is_word(text, choices[i]))
			return i;
		list = reconcat(list, list ?: "", list ? ", " : "", choices[i], NULL);
	}
	cli_usage_error("%s takes one of %s, not '%s'", option, list, text);
}

/* Neither need exist yet. */
static char *resolved(const char *path)
{
	scoped(memory) char *directory = xstrndup(path, lbasename(path) - path);
	scoped(memory) char *real_directory = resolve_path(*directory ? directory : ".");

	return realpath(path, NULL) ?: concat(real_directory, "/", lbasename(path), NULL);
}

bool cli_is_same_file(const char *path, const char *other)
{
	scoped(memory) char *a = resolved(path);
	scoped(memory) char *b = resolved(other);

	return strcmp(a, b) == 0;
}
