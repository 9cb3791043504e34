/* What was recorded, where and for how long, and how the command ended. */
#include <signal.h>

#include "analysis/topics/describe.h"

/* Of several recordings, that of the first to fail. */
struct exit_status {
	bool has_exit_code;
	uint64_t exit_code;
	uint64_t signal;
};

static void add(void *state, const struct record *record)
{
	struct exit_status *ended = state;

	if (record->type == RECORD_END && record->end.has_exit_code && !ended->exit_code)
		*ended = (struct exit_status){ true, record->end.exit_code, record->end.signal };
}

/* glibc has sigabbrev_np() only from 2.32, which the portable build must not need. */
static char *name_signal(uint64_t number)
{
	const char *name = number < NSIG ? strsigno((int)number) : NULL;

	return name ? xstrdup(name) : string_printf("signal %lu", number);
}

static void put_time(struct field *session, const char *key, uint64_t unix_ns)
{
	time_t seconds = (time_t)(unix_ns / NS_PER_S);
	struct tm parts;
	char text[64];

	strftime(text, sizeof(text), "%FT%T", gmtime_r(&seconds, &parts));
	put_owned(session, key, string_printf("%s.%06lluZ", text, unix_ns % NS_PER_S / NS_PER_US));
}

static void put_properties(struct field *group, enum property_section section)
{
	const struct profile *profile = profile_of(group);
	scoped(table) struct table members = {};

	vec_for_each(property, &profile->properties) {
		const char *key = profile_string(profile, property->key);
		const char *value = profile_string(profile, property->value);
		struct field **member;

		if (property->section != section)
			continue;
		member = table_get(&members, &property->key, struct field *);
		if (!*member && property->kind == PROPERTY_NUMBER)
			*member = put_real(group, key, strtod(value, NULL));
		if (!*member && property->kind == PROPERTY_LIST_ITEM)
			*member = put_list(group, key);
		/* An empty setting is known, so it is not null. */
		if (!*member)
			(*member = field_append(group, key, UNIT_TEXT))->text = value;
		else if ((*member)->unit == UNIT_LIST)
			field_append(*member, NULL, UNIT_TEXT)->text = value;
	}
	/* They describe the host, and were not measured of the target. */
	group->audience = FOR_PROGRAMS;
}

static void fill_recording(struct field *row, const void *item)
{
	const struct origin *origin = item;

	put_string(row, "id", origin->id);
	put_string(row, "host", origin->host);
	put_ns(row, "offset_ns", origin->start_ns);
	put_ns(row, "duration_ns", origin->end_ns - origin->start_ns);
}

static void describe(struct field *root, const struct profile *profile)
{
	const struct exit_status *ended = root->context;
	struct field *session = put_group(root, "session");

	put_string(session, "id", profile->id);
	put_time(session, "start_time", profile->start_unix_ns);
	put_time(session, "end_time", profile->start_unix_ns + profile->duration_ns);
	put_ns(session, "duration_ns", profile->duration_ns)->headline = "recorded";
	put_flag(session, "complete", profile_is_complete(profile));
	put_string(session, "command", profile->command);
	put_id(session, "exit_code", IF_KNOWN(ended->has_exit_code, ended->exit_code));
	put_owned(session, "signal", ended->signal ? name_signal(ended->signal) : xstrdup(""));
	put_count(session, "process_count", profile->tasks.processes.count);
	put_count(session, "thread_count",
		  IF_KNOWN(profile_measured(profile, SOURCE_SCHED), profile->tasks.threads.count));
	put_properties(put_group(session, "host"), PROPERTY_HOST);
	put_properties(put_group(session, "config"), PROPERTY_CONFIG);
	put_table(session, "recordings", fill_recording, &profile->origins)->is_ranked = false;
}

const struct topic session_topic = {
	.views = VIEWS({ .rows = "session",
			 .summary_rows = 1,
			 .sentence = "{duration_ns} recorded[, {waits.totals.on_cpu_ns} on CPU, "
				     "{thread_count} thread{/s}] in {process_count} process{/es}"
				     "[, killed by {signal}][, exit status {exit_code}]" }),
	.comparison = { "totals", "Totals", UNIT_NS,
			MEASURES({ "steps", "mean step", "mean_ns", ONLY_PER_STEP },
				 { "steps", "median step", "p50_ns", ONLY_PER_STEP },
				 { "steps", "p99 step", "p99_ns", ONLY_PER_STEP },
				 { "session", "elapsed", "duration_ns", PER_STEP },
				 { "waits.totals", "on CPU", "on_cpu_ns", PER_STEP,
				   .is_by_the_second = true },
				 { "memory.gc", "collecting garbage", "pause_ns", PER_STEP }),
			.is_of_figures = true },
	.describe = describe,
	.state_bytes = sizeof(struct exit_status),
	.add = add,
};
