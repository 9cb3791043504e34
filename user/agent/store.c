#include "agent/store.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/place.h"
#include "base/table.h"

#define STAMP "+([0-9])T+([0-9]).+([0-9])Z"
#define CAPTURES STAMP ".ops"
#define FOLDERS "saved-" STAMP "-@(signal|oom)"
#define REPORT "report.txt"
#define MAX_FOLDERS 20
#define AS_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

struct entry {
	char name[64];
	uint64_t size_bytes;
	uint64_t changed_unix_ns;
	ino_t inode;
};

typedef vec(struct entry) entry_vec;

static int newest_first(const void *left, const void *right)
{
	return strcmp(right, left);
}

/* Only names of our own pattern are ever touched, and no link is followed. */
static entry_vec list(int directory, const char *pattern)
{
	scoped(directory) DIR *stream = fdopendir(openat(directory, ".", AS_FOLDER));
	entry_vec entries = {};
	struct stat status;

	for (const struct dirent *found; stream && (found = readdir(stream));) {
		if (strlen(found->d_name) < sizeof(entries.items->name) &&
		    fnmatch(pattern, found->d_name, FNM_EXTMATCH) == 0 &&
		    fstatat(directory, found->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
			memcpy(vec_push(&entries,
					{ "", status.st_size,
					  status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec,
					  status.st_ino })
				       ->name,
			       found->d_name, strlen(found->d_name));
	}
	vec_sort(&entries, newest_first);
	return entries;
}

int store_open(const struct agent_settings *settings, int *fd, struct error *err)
{
	int result = place_prepare_directory(settings->directory, 0700, &(bool){ false }, err);

	if (result)
		return result;
	*fd = place_open_directory(settings->directory);
	if (*fd < 0)
		return error_set(err, -errno, "cannot read the directory %s: %m; choose another -o",
				 settings->directory);
	if (flock(*fd, LOCK_EX | LOCK_NB) != 0)
		return error_set(err, -EBUSY,
				 "another agent is writing %s; stop it, or choose another -o",
				 settings->directory);
	return 0;
}

struct capture_name store_new_name(void)
{
	uint64_t unix_ns = clock_read_ns(CLOCK_REALTIME);
	struct capture_name name;
	size_t length =
		strftime(name.text, sizeof(name.text), "%Y%m%dT%H%M%S",
			 gmtime_r(&(time_t){ (time_t)(unix_ns / NS_PER_S) }, &(struct tm){}));

	snprintf(name.text + length, sizeof(name.text) - length, ".%03lluZ.ops",
		 unix_ns % NS_PER_S / NS_PER_MS);
	return name;
}

/* Saves are hard links, so a file can have many names. Returns its size only the first time. */
static uint64_t count_once(struct table *inodes, const struct entry *file)
{
	bool *is_counted = table_get(inodes, &file->inode, bool);
	uint64_t size_bytes = *is_counted ? 0 : file->size_bytes;

	*is_counted = true;
	return size_bytes;
}

/* The capture that is being written, and the one before it, always stay. */
static uint64_t prune_captures(int directory, const struct agent_settings *settings,
			       struct table *inodes)
{
	scoped(vec) entry_vec captures = list(directory, CAPTURES);
	uint64_t unix_ns = clock_read_ns(CLOCK_REALTIME), kept_bytes = 0, seen_bytes = 0;

	vec_for_each(capture, &captures) {
		seen_bytes += capture->size_bytes;
		if (capture < captures.items + 2 ||
		    (seen_bytes <= settings->max_disk_bytes / 8 * 3 &&
		     capture->changed_unix_ns + settings->keep_ns > unix_ns))
			kept_bytes += count_once(inodes, capture);
		else
			unlinkat(directory, capture->name, 0);
	}
	return kept_bytes;
}

static uint64_t prune_folders(int directory, const struct agent_settings *settings,
			      struct table *inodes)
{
	scoped(vec) entry_vec folders = list(directory, FOLDERS);
	uint64_t kept_bytes = 0, seen_bytes = 0;

	vec_for_each(each, &folders) {
		scoped(fd) int folder = openat(directory, each->name, AS_FOLDER);
		scoped(vec) entry_vec files = list(folder, "@(" CAPTURES "|" REPORT ")");

		vec_for_each(file, &files)
			seen_bytes += count_once(inodes, file);
		if (each == folders.items || (each < folders.items + MAX_FOLDERS &&
					      seen_bytes <= settings->max_disk_bytes / 2)) {
			kept_bytes = seen_bytes;
			continue;
		}
		vec_for_each(file, &files)
			unlinkat(folder, file->name, 0);
		unlinkat(directory, each->name, AT_REMOVEDIR);
	}
	return kept_bytes;
}

uint64_t store_prune(const struct agent_settings *settings)
{
	WITH_DIRECTORY(store, settings->directory);
	scoped(fd) int directory = place_open(&store, O_RDONLY | O_DIRECTORY);
	scoped(table) struct table inodes = {};
	uint64_t captures_bytes = prune_captures(directory, settings, &inodes);

	return captures_bytes + prune_folders(directory, settings, &inodes);
}

static bool fill_folder(int directory, int folder, const char *last, const char *report)
{
	scoped(vec) entry_vec captures = list(directory, CAPTURES);
	scoped(fd) int text = -1;

	vec_for_each(capture, &captures) {
		if (strcmp(capture->name, last) <= 0 &&
		    linkat(directory, capture->name, folder, capture->name, 0) != 0 &&
		    errno != ENOENT)
			return false;
	}
	text = openat(folder, REPORT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	owner_give(text);
	return dprintf(text, "%s", report) == (int)strlen(report);
}

int store_save(const struct agent_settings *settings, const char *last, const char *reason,
	       const char *report, char **folder, struct error *err)
{
	WITH_DIRECTORY(store, settings->directory);
	scoped(memory) char *name =
		string_printf("saved-%.*s-%s", (int)(strlen(last) - strlen(".ops")), last, reason);
	scoped(fd) int directory = place_open(&store, O_RDONLY | O_DIRECTORY);
	struct place inside = { store.is_roots, directory, name };
	scoped(fd) int made =
		place_make_directory(&inside, 0700) == 0 ? openat(directory, name, AS_FOLDER) : -1;

	*folder = concat(settings->directory, "/", name, NULL);
	if (made < 0 || !fill_folder(directory, made, last, report))
		return error_set(err, -errno,
				 "cannot save the captures in %s: %m; free some space, and use a "
				 "file system with hard links",
				 *folder);
	return 0;
}
