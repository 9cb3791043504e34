#include "live/window.h"

#include "capture/schema.h"

/* No record says that a thread has ended, so only this many idle threads keep their names. */
#define MAX_IDLE_THREAD_NAMES 4096

static void drop_profile(struct window *window)
{
	if (!window->has_profile)
		return;
	window->dictionary = window->profile.dictionary;
	window->profile.dictionary = (struct dictionary){};
	profile_cleanup(&window->profile);
	window->has_profile = false;
}

/* From the newest back, so that what has ended or been replaced is known first. */
static void forget_before(struct window *window, uint64_t from_ns)
{
	scoped(table) struct table ended = {};
	scoped(table) struct table replaced = {};
	scoped(table) struct table active = {}; /* threads, by process and tid */
	size_t first_kept = window->records.count, idle_names = 0;

	for (size_t i = window->records.count; i-- > 0;) {
		const struct record *record = &window->records.items[i];

		if (record->type == RECORD_THREAD)
			table_get(&active, (&(uint64_t[]){ record->process, record->thread.tid }),
				  bool);
		if (record->time_ns <= from_ns) {
			struct record_key key = record_key(record);

			if (record->type == RECORD_EXIT)
				table_get(&ended, &record->process, bool);
			if (!record_is_lasting(record) || table_find(&ended, &record->process) ||
			    table_find(&replaced, &key))
				continue;
			table_get(&replaced, &key, bool);
			if (record->type == RECORD_THREAD_NAME &&
			    !table_find(&active, (&(uint64_t[]){ record->process,
								 record->thread_name.tid })) &&
			    ++idle_names > MAX_IDLE_THREAD_NAMES)
				continue;
		}
		window->records.items[--first_kept] = *record;
	}
	vec_remove(&window->records, 0, first_kept);
}

static void take_record(void *context, struct record *record)
{
	struct window *window = context;

	vec_push(&window->records, *record);
	if (record->type != RECORD_TICK)
		return;
	memmove(window->flushes_ns + 1, window->flushes_ns,
		WINDOW_FLUSHES * sizeof(*window->flushes_ns));
	window->flushes_ns[0] = record->time_ns;
	if (++window->flushes > WINDOW_FLUSHES)
		forget_before(window, window->flushes_ns[WINDOW_FLUSHES]);
}

int window_open(struct window *window, FILE *stream, struct error *err)
{
	dictionary_init(&window->dictionary);
	window->reader =
		(struct capture_reader){ stream, &window->dictionary, take_record, window };
	return capture_reader_open(&window->reader, "the recording", err);
}

bool window_read(struct window *window)
{
	drop_profile(window);
	return capture_read_chunk(&window->reader) == CAPTURE_GOES_ON;
}

const struct profile *window_profile(struct window *window, uint32_t pid)
{
	struct error ignored;

	drop_profile(window);
	if (!window->flushes)
		return NULL;
	profile_begin(&window->profile, window->dictionary,
		      (struct profile_options){ .pid = pid,
						.from_ns = window->flushes_ns[WINDOW_FLUSHES],
						.to_ns = window->flushes_ns[0] });
	window->has_profile = true;
	vec_for_each(record, &window->records) {
		struct record copy = *record;

		profile_add(&window->profile, &copy);
	}
	return profile_finish(&window->profile, "", &ignored) == 0 ? &window->profile : NULL;
}

void window_cleanup(struct window *window)
{
	drop_profile(window);
	capture_reader_cleanup(&window->reader);
	dictionary_cleanup(&window->dictionary);
	vec_free(&window->records);
}
