#include "analysis/recordings/merge.h"

struct part {
	const struct capture_file *file;
	char id[40];
	uint64_t start_unix_ns;
	uint64_t number; /* within its recording */
};

typedef vec(struct part) part_vec;

/* The consecutive captures of one recording, read a chunk at a time. */
struct feed {
	const struct part *part;
	const struct part *last;
	struct capture_reader reader;
	vec(struct record) records;
	size_t taken;
	bool has_end;
};

struct merge {
	struct profile *profile;
	part_vec parts;
	vec(struct feed) feeds;
	uint64_t start_unix_ns;
	bool is_cut_short;
	bool has_skipped_data;
};

static void queue_record(void *context, struct record *record)
{
	struct feed *feed = context;

	feed->has_end |= record->type == RECORD_END;
	vec_push(&feed->records, *record);
}

static void feed_cleanup(struct feed *feed)
{
	file_cleanup(&feed->reader.file);
	capture_reader_cleanup(&feed->reader);
	feed->reader = (struct capture_reader){};
	vec_free(&feed->records);
}

static int feed_open(struct feed *feed, struct dictionary *dictionary, struct error *err)
{
	feed_cleanup(feed);
	feed->taken = 0;
	feed->has_end = false;
	feed->reader = (struct capture_reader){ NULL, dictionary, queue_record, feed };
	return capture_file_open(feed->part->file, &feed->reader.file, err)
		       ?: capture_reader_open(&feed->reader, feed->part->file->path, err);
}

static int identify(struct part *part, struct error *err)
{
	scoped(dictionary) struct dictionary dictionary = {};
	scoped(feed) struct feed feed = { part };
	int result;

	dictionary_init(&dictionary);
	result = feed_open(&feed, &dictionary, err);
	while (!result && !*part->id && capture_read_chunk(&feed.reader) == CAPTURE_GOES_ON) {
		vec_for_each(record, &feed.records) {
			if (record->type == RECORD_RESUMED)
				part->number = record->resumed.number;
			if (record->type != RECORD_SESSION)
				continue;
			snprintf(part->id, sizeof(part->id), "%s",
				 dictionary_string(&dictionary, record->session.id));
			part->start_unix_ns = record->session.start_unix_ns;
		}
		feed.records.count = 0;
	}
	if (!result && !*part->id)
		return error_set(err, -EINVAL,
				 "%s is damaged, or ends before its recording begins; leave it out",
				 part->file->path);
	return result;
}

static bool has_bytes(const struct capture_file *file)
{
	scoped(file) FILE *stream = NULL;
	struct error ignored;

	return capture_file_open(file, &stream, &ignored) == 0 && fgetc(stream) != EOF;
}

/* An agent may have pruned a file since its directory was listed. */
static int add_part(struct merge *merge, struct capture_file *file, struct error *err)
{
	struct part part = { file };
	int result = identify(&part, err);

	if (!result)
		vec_push(&merge->parts, part);
	if (!file->is_in_directory || (result != -EINVAL && result != -ENOENT))
		return result;
	/* The message ends with a remedy, which does not apply to a file that is skipped. */
	free(file->problem);
	file->problem = xstrndup(err->text,
				 (strrchr(err->text, ';') ?: strchr(err->text, '\0')) - err->text);
	merge->has_skipped_data |= has_bytes(file);
	return 0;
}

static int compare_parts(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	return strcmp(a->id, b->id) ?: COMPARE(a->number, b->number);
}

static int compare_feeds(const void *left, const void *right)
{
	return COMPARE(((const struct feed *)left)->part->start_unix_ns,
		       ((const struct feed *)right)->part->start_unix_ns);
}

static int make_feeds(struct merge *merge, struct error *err)
{
	vec_sort(&merge->parts, compare_parts);
	vec_for_each(part, &merge->parts) {
		bool is_same = part > merge->parts.items && strcmp(part[-1].id, part->id) == 0;

		if (is_same && part[-1].number == part->number)
			return error_set(err, -EINVAL,
					 "%s and %s are the same recording, which would count "
					 "twice; name one",
					 part[-1].file->path, part->file->path);
		if (!is_same || part[-1].number + 1 != part->number)
			vec_push(&merge->feeds, { part });
		vec_last(&merge->feeds)->last = part;
	}
	if (merge->feeds.count > MAX_ORIGINS)
		return error_set(err, -E2BIG,
				 "a report takes at most %d separate recordings; name fewer",
				 MAX_ORIGINS);
	vec_sort(&merge->feeds, compare_feeds);
	merge->start_unix_ns = merge->feeds.count ? merge->feeds.items->part->start_unix_ns : 0;
	return 0;
}

static uint64_t offset_of(const struct merge *merge, const struct part *part)
{
	return part->start_unix_ns - MIN(merge->start_unix_ns, part->start_unix_ns);
}

/* Reads on until the feed has a record to take. At its end, its part becomes NULL. */
static int refill(struct merge *merge, struct feed *feed, struct error *err)
{
	struct origin *origin = &merge->profile->origins.items[feed - merge->feeds.items];
	enum capture_ending ending = CAPTURE_GOES_ON;
	int result = 0;

	while (!result && feed->part && feed->taken == feed->records.count) {
		feed->taken = feed->records.count = 0;
		ending = capture_read_chunk(&feed->reader);
		if (ending == CAPTURE_GOES_ON)
			continue;
		merge->profile->is_damaged |= ending == CAPTURE_DAMAGED;
		merge->is_cut_short |= !feed->has_end;
		feed->taken = feed->records.count;
		feed->part = feed->part == feed->last ? NULL : feed->part + 1;
		if (!feed->part)
			break;
		origin->offset_ns = offset_of(merge, feed->part);
		origin->is_continued = true;
		result = feed_open(feed, &merge->profile->dictionary, err);
	}
	return result;
}

static uint64_t next_time_ns(const struct merge *merge, const struct feed *feed)
{
	return feed->records.items[feed->taken].time_ns +
	       merge->profile->origins.items[feed - merge->feeds.items].offset_ns;
}

static struct feed *earliest(const struct merge *merge)
{
	struct feed *first = NULL;

	vec_for_each(feed, &merge->feeds) {
		if (feed->part &&
		    (!first || next_time_ns(merge, feed) < next_time_ns(merge, first)))
			first = feed;
	}
	return first;
}

static int take_all(struct merge *merge, struct error *err)
{
	struct profile *profile = merge->profile;
	int result = 0;

	vec_for_each(feed, &merge->feeds) {
		struct origin *origin = feed == merge->feeds.items ? profile->origins.items
								   : profile_add_origin(profile);

		origin->start_ns = origin->offset_ns = offset_of(merge, feed->part);
		if (!result)
			result = feed_open(feed, &profile->dictionary, err)
					 ?: refill(merge, feed, err);
	}
	for (struct feed *feed; !result && (feed = earliest(merge));) {
		profile->origin = feed - merge->feeds.items;
		profile_add(profile, &feed->records.items[feed->taken++]);
		result = refill(merge, feed, err);
		if (!feed->part && earliest(merge))
			profile_end_origin(profile);
	}
	profile->has_end = !merge->is_cut_short;
	return result;
}

static void merge_cleanup(struct merge *merge)
{
	vec_for_each(feed, &merge->feeds)
		feed_cleanup(feed);
	vec_free(&merge->feeds);
	vec_free(&merge->parts);
}

static int load_file(struct profile *profile, const struct capture_file *file,
		     struct profile_options options, struct error *err)
{
	scoped(file) FILE *stream = NULL;

	return capture_file_open(file, &stream, err)
		       ?: profile_load(profile, stream, file->path, options, err);
}

int profile_load_files(struct profile *profile, struct capture_files *files,
		       struct profile_options options, struct error *err)
{
	scoped(merge) struct merge merge = { profile };
	struct dictionary dictionary;
	int result = 0;

	if (files->list.count == 1 && !files->list.items->is_in_directory)
		return load_file(profile, files->list.items, options, err);
	for (size_t i = 0; !result && i < files->list.count; i++)
		result = add_part(&merge, &files->list.items[i], err);
	if (result)
		return result;
	if (!merge.parts.count)
		return error_set(err, -EINVAL,
				 "every capture there is empty or damaged; record again");
	if (merge.parts.count == 1 && !merge.has_skipped_data)
		return load_file(profile, merge.parts.items->file, options, err);
	dictionary_init(&dictionary);
	profile_begin(profile, dictionary, options);
	profile->is_damaged = profile->has_skipped_capture = merge.has_skipped_data;
	return FIRST_OF(make_feeds(&merge, err), take_all(&merge, err),
			profile_finish(profile, "what was recorded", err));
}
