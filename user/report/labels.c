/* Short names for frames and stacks, for people. */
#include <ctype.h>

#include "analysis/stacks/places.h"
#include "report/report.h"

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

char *report_stack_label(const struct profile *profile, uint32_t stack)
{
	return report_frame_label(profile, dictionary_top(&profile->dictionary, stack), true);
}

static char *with_caller(const struct profile *profile, const char *first, uint32_t stack)
{
	const struct dictionary *dictionary = &profile->dictionary;
	uint32_t caller = dictionary_caller(dictionary, stack);
	scoped(memory) char *second =
		report_stack_label(profile, place_python_line(dictionary, caller) ?: caller);

	return concat(first, caller ? " < " : "", second, NULL);
}

char *report_describe_site(const struct profile *profile, uint32_t stack)
{
	const struct dictionary *dictionary = &profile->dictionary;
	uint32_t name = operators_outermost(&profile->operators, dictionary, stack);
	uint32_t inner = place_past_allocator(dictionary, stack);
	scoped(memory) char *first =
		name ? xstrdup(profile_string(profile, name)) : report_stack_label(profile, inner);

	return with_caller(profile, first, inner);
}

char *report_describe_wait(const struct profile *profile, uint32_t stack)
{
	const struct dictionary *dictionary = &profile->dictionary;
	uint32_t entry = place_libc_entry(dictionary, stack);
	scoped(memory) char *first =
		report_frame_label(profile, dictionary_top(dictionary, entry), false);

	return with_caller(profile, first, entry);
}

char *report_finding_place(const struct profile *profile, const struct finding *finding)
{
	scoped(memory) char *line = report_frame_label(
		profile, &profile->dictionary.frames.items[finding->frame], true);

	return concat(profile_string(profile, finding->operator_name),
		      finding->operator_name && finding->frame ? " < " : "", line, NULL);
}

const char *report_title(const struct profile *profile, const struct report_options *options)
{
	return options->title
		       ?: (profile->command ? profile_string(profile, profile->command)
					    : profile_setting(profile, "target"));
}

struct figure report_finding_gain(const struct finding *finding)
{
	return finding->gain_bytes ? figure_bytes((uint64_t)finding->gain_bytes)
				   : figure_duration((uint64_t)finding->gain_ns);
}

char *report_pool_track(const struct profile *profile, enum pool_kind kind)
{
	enum status status = profile_source(profile, pool_source(kind))->status;
	char *name = kind == POOL_RESIDENT
			     ? xstrdup("resident memory")
			     : string_printf(status == STATUS_EXACT ? "%s" : "%s (%s)",
					     pool_name(kind), status_name(status));

	*name = (char)toupper(*name);
	return name;
}

char *report_task_label(const struct profile *profile, const struct process_summary *process,
			uint32_t name)
{
	scoped(memory) char *rank = string_printf("rank %u ", process->rank - 1);
	bool has_host = profile->origins.count > 1;

	return concat(has_host ? profile_string(profile, process->host) : "", has_host ? " " : "",
		      process->rank ? rank : "", profile_string(profile, name), NULL);
}
