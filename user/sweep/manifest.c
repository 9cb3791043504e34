#include "sweep/manifest.h"

#include <fcntl.h>

#include "base/digest.h"
#include "base/place.h"

#define MAX_JSON_BYTES (64 << 20)
#define SEAL "sha256"
#define SWEEP_DIRECTORY "a directory that `opscope sweep` wrote"

/* file is NULL, with errno set, if it could not be opened. */
static int read_json(FILE *file, const char *path, const char *what, cJSON **value,
		     struct error *err)
{
	scoped(memory) char *text = xmalloc(MAX_JSON_BYTES + 1);
	size_t size_bytes = file ? fread(text, 1, MAX_JSON_BYTES, file) : 0, line = 1;
	const char *end = text;

	if (!file || ferror(file))
		return error_set(err, -errno, "cannot read %s: %m; name %s", path, what);
	text[size_bytes] = '\0';
	if (size_bytes == MAX_JSON_BYTES || strlen(text) != size_bytes)
		return error_set(err, -EINVAL, "%s is %s; name %s, saved as UTF-8", path,
				 size_bytes == MAX_JSON_BYTES ? "over 64 MiB" : "binary or UTF-16",
				 what);
	*value = cJSON_ParseWithOpts(text, &end, true);
	for (const char *at = text; at < end; at++)
		line += *at == '\n';
	if (!*value)
		return error_set(err, -EINVAL,
				 "%s is not JSON at line %zu; mend it, leaving no comments and no "
				 "comma before a closing bracket",
				 path, line);
	return cJSON_IsObject(*value)
		       ? 0
		       : error_set(err, -EINVAL, "%s holds no JSON object; name %s", path, what);
}

int json_read_file(const char *path, const char *what, cJSON **value, struct error *err)
{
	scoped(file) FILE *file = place_fopen_input(path);

	return read_json(file, path, what, value, err);
}

static struct digest seal_of(const cJSON *manifest)
{
	scoped(memory) char *text = cJSON_PrintUnformatted(manifest);

	return digest_of_bytes(text, strlen(text));
}

int manifest_open(const char *directory, FILE **file, struct error *err)
{
	scoped(memory) char *path = concat(directory, "/" MANIFEST_NAME, NULL);
	/* A workload may have left a FIFO there, which must not block the open. */
	int fd = place_open_input(path, O_NONBLOCK);

	*file = fd < 0 ? NULL : fdopen(fd, "r");
	return *file ? 0
		     : error_set(err, -errno, "cannot read %s: %m; name " SWEEP_DIRECTORY, path);
}

int manifest_parse(FILE *file, const char *directory, cJSON **manifest, struct error *err)
{
	scoped(memory) char *path = concat(directory, "/" MANIFEST_NAME, NULL);
	int result = read_json(file, path, SWEEP_DIRECTORY, manifest, err);
	scoped(json) cJSON *seal =
		result ? NULL : cJSON_DetachItemFromObjectCaseSensitive(*manifest, SEAL);

	if (result)
		return result;
	if (result_number(*manifest, "version") > MANIFEST_VERSION)
		return error_set(err, -ENOTSUP, "%s is of a later version; upgrade opscope", path);
	if (strcmp(cJSON_GetStringValue(seal) ?: "", seal_of(*manifest).hex) != 0)
		return error_set(err, -EBADMSG,
				 "%s has been changed since it was written; restore it, or sweep "
				 "again into another directory",
				 path);
	return 0;
}

int manifest_read(const char *directory, cJSON **manifest, struct error *err)
{
	WITH_DIRECTORY(place, directory);
	scoped(file) FILE *file = NULL;

	return manifest_open(directory, &file, err)
		       ?: manifest_parse(file, directory, manifest, err);
}

static void sync_place(const struct place *place)
{
	scoped(fd) int fd = place_open(place, O_RDONLY | O_NONBLOCK | O_NOCTTY);

	fsync(fd);
}

static void sync_directory(const char *path)
{
	WITH_DIRECTORY(place, path);

	sync_place(&place);
}

int manifest_write(const char *directory, cJSON *manifest, struct error *err)
{
	scoped(memory) char *path = concat(directory, "/" MANIFEST_NAME, NULL);
	scoped(output) struct output output = {};
	scoped(memory) char *text = NULL;
	int result = output_create(&output, path, 0666, err);

	cJSON_AddStringToObject(manifest, SEAL, seal_of(manifest).hex);
	text = cJSON_Print(manifest);
	cJSON_DeleteItemFromObjectCaseSensitive(manifest, SEAL);
	if (!result &&
	    (dprintf(output.fd, "%s\n", text) != (int)strlen(text) + 1 || fsync(output.fd) != 0))
		return error_set(
			err, -EIO,
			"cannot write %s: %m; free some space, and run the same command to resume",
			path);
	if (!result)
		result = output_commit(&output, false, err);
	sync_directory(directory);
	return result;
}

void manifest_add_file(cJSON *manifest, const char *directory, const char *name)
{
	scoped(memory) char *path = concat(directory, "/", name, NULL);
	WITH_PLACE(place, path);
	struct digest digest = digest_of_file(path);

	sync_place(&place);
	if (*digest.hex)
		result_set_text(member(manifest, "files"), name, digest.hex);
}

int manifest_check_files(const char *directory, const cJSON *manifest, struct error *err)
{
	const cJSON *files = member(manifest, "files"), *file;

	cJSON_ArrayForEach(file, files) {
		scoped(memory) char *path = concat(directory, "/", file->string ?: "", NULL);
		WITH_PLACE(place, path);
		/* The workload can write the manifest, and must not have root read other files. */
		struct digest digest = strstr(path + strlen(directory), "..")
					       ? (struct digest){}
					       : digest_of_file(path);

		if (!*digest.hex || strcmp(digest.hex, cJSON_GetStringValue(file) ?: "") != 0)
			return error_set(err, -EBADMSG,
					 "%s %s; restore it, or sweep again into another directory",
					 path,
					 *digest.hex ? "has been changed since it was written"
						     : "is missing or cannot be read");
	}
	return 0;
}

int manifest_audit(const char *directory, struct error *err)
{
	scoped(json) cJSON *manifest = NULL;
	int result = manifest_read(directory, &manifest, err)
			     ?: manifest_check_files(directory, manifest, err);
	int count = cJSON_GetArraySize(member(manifest, "cells"));

	if (!result && (!cJSON_IsTrue(member(manifest, "complete")) ||
			count != result_number(manifest, "cell_count")))
		return error_set(
			err, -EAGAIN,
			"%s is incomplete, with %d of %.0f cells; run its sweep again to resume",
			directory, count, result_number(manifest, "cell_count"));
	return result;
}
