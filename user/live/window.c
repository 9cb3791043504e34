#include "live/window.h"

#include "capture/schema.h"

static void drop_profile(struct window *window)
{
	if (!window->has_profile)
		return;
	window->dictionary = window->profile.dictionary;
	window->profile.dictionary = (struct dictionary){};
	profile_cleanup(&window->profile);
	window->has_profile = false;
}

/* Blocks from before the window are no part of it. The rest says what lasts, and who is active. */
static bool tells_what_stands(const struct record *record)
{
	return record_is_lasting(record) || record->type == RECORD_THREAD ||
	       record->type == RECORD_EXIT;
}

static void forget_before(struct window *window, uint64_t from_ns)
{
	size_t kept = 0;

	vec_for_each(record, &window->records) {
		if (record->time_ns > from_ns)
			window->records.items[kept++] = *record;
		else if (tells_what_stands(record))
			rotation_state_note(&window->before, record);
	}
	window->records.count = kept;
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
	rotation_state_replay(&window->before, profile_add, &window->profile);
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
	rotation_state_cleanup(&window->before);
	vec_free(&window->records);
}
