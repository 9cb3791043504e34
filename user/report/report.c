#include "report/report.h"

#include <errno.h>

static const struct report_format *const formats[] = { &text_format, &json_format, &folded_format,
						       &perfetto_format };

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
	/* That name is kept for Chrome's trace events. */
	if (has_extension(path, ".trace.json"))
		return NULL;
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

int report_write(const struct report_format *format, struct output *output,
		 const struct profile *profile, const struct report_options *options,
		 struct error *err)
{
	scoped(file) FILE *out = fdopen(dup(output->fd), "w");
	int result = out ? format->write(out, profile, options, err) : 0;

	if (!result && (!out || fflush(out) != 0 || ferror(out)))
		return error_set(err, -EIO,
				 "cannot write %s: %m; free some space, or write it elsewhere",
				 output->path);
	return result ?: output_commit(output, false, err);
}

char *report_frame_label(const struct profile *profile, const struct frame *frame,
			 bool with_native_line)
{
	const char *function = profile_string(profile, frame->function);

	if (frame->kind == FRAME_PYTHON)
		return string_printf(frame->line ? "%s (%s:%u)" : "%s (%s)", function,
				     profile_string(profile, frame->module), frame->line);
	if (with_native_line && frame->line)
		return string_printf("%s (%s:%u)", function,
				     lbasename(profile_string(profile, frame->file)), frame->line);
	return xstrdup(function);
}
