#include "report/report.h"

#include <errno.h>

#include "analysis/topics/describe.h"

/* .trace.json comes before .json, which it also ends with. */
static const struct report_format *const formats[] = {
	&text_format, &html_format,   &markdown_format, &chrome_format,	 &json_format,
	&csv_format,  &folded_format, &pprof_format,	&perfetto_format
};

const struct report_format *report_format_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (strcasecmp(name, formats[i]->name) == 0)
			return formats[i];
	}
	return NULL;
}

static bool has_extension(const char *path, const char *extension)
{
	return strlen(path) >= strlen(extension) &&
	       strcasecmp(path + strlen(path) - strlen(extension), extension) == 0;
}

const struct report_format *report_format_of_path(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (has_extension(path, formats[i]->extension))
			return formats[i];
	}
	return NULL;
}

char *report_list_formats(bool as_extensions)
{
	char *list = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		list = reconcat(list, list ?: "", i ? ", " : "",
				as_extensions ? formats[i]->extension : formats[i]->name, NULL);
	return list;
}

FILE *report_open(const struct output *output)
{
	return fdopen(dup(output->fd), "w");
}

int report_close(FILE *out, struct output *output, int result, struct error *err)
{
	bool has_failed = !out || ferror(out);

	has_failed |= out && fclose(out) != 0;
	if (!result && has_failed)
		return error_set(err, -EIO, "cannot write %s: %m; %s", output->path,
				 errno == EPIPE ? "have it read to its end, or name a regular file"
						: "free some space, or write it elsewhere");
	return result ?: output_commit(output, false, err);
}

int report_write(FILE *out, const struct report_format *format, const struct profile *profile,
		 const struct report_options *options, struct error *err)
{
	scoped(document) struct document document = {};

	describe_profile(&document, profile, options->title);
	return format->write(out, &document, options, err);
}

int report_table(struct sheet *sheet, const struct document *document,
		 const struct report_options *options, enum audience audience, struct error *err)
{
	const char *name = options->table ?: document->default_table;

	*sheet = sheet_of(document, document_table(document, name), audience,
			  options->top ?: SIZE_MAX);
	if (!sheet->reason)
		return 0;
	return error_set(
		err, -ENODATA,
		"the capture has no table of %s (%s); choose another --table, or record again",
		name, sheet->reason);
}

void report_write_whole(FILE *out, long double number)
{
	if (fabsl(number) < 0x1p62L)
		fprintf(out, "%lld", llroundl(number));
	else
		fprintf(out, "%.0Lf", number);
}
