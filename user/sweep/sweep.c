#include "sweep/sweep.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <sys/file.h>

#include "base/place.h"
#include "base/secrets.h"
#include "record/progress.h"
#include "report/json_value.h"
#include "sweep/cell.h"
#include "sweep/identity.h"
#include "sweep/log.h"
#include "sweep/runner.h"
#include "sweep/tables.h"
#include "version.h"

#define CELLS "cells"
#define BAR_COLUMNS 20

struct sweep {
	const struct plan *plan;
	bool with_events;
	struct sweep_host host;
	struct meters meters;
	struct progress progress;
	cJSON *manifest;
	size_t count;
};

static int count_done(const struct sweep *sweep)
{
	return cJSON_GetArraySize(member(sweep->manifest, "cells"));
}

/* Takes over the value. */
static void send_event(const struct sweep *sweep, const char *event, const char *key, cJSON *value)
{
	scoped(json) cJSON *object = JSON_OBJECT(
		{ "event", json_text(event) }, { "done", json_count(count_done(sweep)) },
		{ "total", json_count(sweep->count) }, { key, value });
	scoped(memory) char *line = cJSON_PrintUnformatted(object);

	if (sweep->with_events) {
		puts(line);
		fflush(stdout);
	}
}

static void tell_start(struct sweep *sweep, const struct setting *setting)
{
	int filled = count_done(sweep) * BAR_COLUMNS / (int)sweep->count;
	scoped(memory) char *name = setting_name(setting);
	scoped(memory) char *line =
		string_printf("[%-*.*s] %d of %zu, running %s", BAR_COLUMNS, filled,
			      "####################", count_done(sweep), sweep->count, name);
	scoped(memory) char *shown = text_printable(line, SIZE_MAX);

	send_event(sweep, "cell_started", "name", cJSON_CreateString(name));
	if (!sweep->with_events)
		progress_show(&sweep->progress, shown);
}

static int lock_directory(const char *path, int *lock, struct error *err)
{
	*lock = place_open_directory(path);
	if (flock(*lock, LOCK_EX | LOCK_NB) != 0)
		return error_set(err, -EBUSY,
				 "another sweep is writing %s; wait for it, or choose another -o",
				 path);
	return 0;
}

static void print_summary(FILE *out, const void *manifest)
{
	tables_print(out, manifest);
}

static void set_title(cJSON *manifest, const struct plan *plan)
{
	scoped(vec) vec(char) words = {};
	scoped(memory) char *line = NULL;
	scoped(memory) char *title = NULL;

	vec_for_each(word, &plan->command)
		vec_append(&words, *word, strlen(*word) + 1);
	line = plan->model || !words.count ? xstrdup(plan->model ?: plan->image)
					   : text_command_line(words.items, words.count);
	title = secrets_mask_line(line);
	result_set_text(manifest, "title", title);
}

/* Refuses a directory that has a file under the name of a result, as no sweep wrote it. */
static int begin_manifest(struct sweep *sweep, const cJSON *identity, struct error *err)
{
	for (int i = 0; i <= RESULT_FILES + 1; i++) {
		scoped(memory) char *path =
			concat(sweep->plan->directory, "/",
			       i > RESULT_FILES ? CELLS : result_file_names[i], NULL);

		if (place_exists(path))
			return error_set(err, -EEXIST,
					 "%s is there already, with no " MANIFEST_NAME
					 "; move it away, or choose another -o",
					 path);
	}
	sweep->manifest =
		JSON_OBJECT({ "version", json_real(MANIFEST_VERSION) },
			    { "opscope_version", json_text(OPSCOPE_VERSION) },
			    { "started_unix_s", json_real((double)time(NULL)) },
			    { "identity", cJSON_Duplicate(identity, true) },
			    { "cell_count", json_real((double)sweep->count) },
			    { "cells", cJSON_CreateArray() }, { "files", cJSON_CreateObject() });
	return 0;
}

static void set_member(cJSON *object, const char *key, cJSON *value)
{
	cJSON_DeleteItemFromObjectCaseSensitive(object, key);
	cJSON_AddItemToObject(object, key, value);
}

/*
 * A cell's detail can repeat the plan's secrets. A line of the log in it was masked before it was
 * cut, but a request's error, a finding and a detail from 0.1.0 were not.
 */
static void mask_detail(cJSON *cell, const struct plan *plan)
{
	scoped(memory) char *masked = log_mask(result_text(cell, "detail"), plan);

	if (*masked)
		result_set_text(cell, "detail", masked);
}

static int resume_or_begin(struct sweep *sweep, const cJSON *identity, struct error *err)
{
	const char *directory = sweep->plan->directory;
	int result = manifest_read(directory, &sweep->manifest, err);

	if (result == -ENOENT)
		return begin_manifest(sweep, identity, err);
	if (result)
		return result;
	return identity_check(member(sweep->manifest, "identity"), identity, directory, err)
		       ?: manifest_check_files(directory, sweep->manifest, err);
}

/* The manifest lists the tables only once they are final, so their hashes are never stale. */
static int open_manifest(struct sweep *sweep, struct error *err)
{
	const struct plan *plan = sweep->plan;
	scoped(json) cJSON *identity = NULL;
	int result;

	/* Pulling an image or hashing weights can take minutes. */
	signals_set_abandonable(sweep->host.signals, true);
	result = identity_of(plan, &identity, err) ?: resume_or_begin(sweep, identity, err);
	signals_set_abandonable(sweep->host.signals, false);
	if (!result && plan->model && !count_done(sweep))
		result = runner_check(&sweep->host, err);
	if (result)
		return result;
	set_title(sweep->manifest, plan);
	for (cJSON *cell = cJSON_GetArrayItem(member(sweep->manifest, "cells"), 0); cell;
	     cell = cell->next)
		mask_detail(cell, plan);
	set_member(sweep->manifest, "complete", cJSON_CreateFalse());
	set_member(sweep->manifest, "slo",
		   plan->slo_ns ? JSON_OBJECT({ "percentile", json_real(plan->slo_percentile) },
					      { "latency_ms",
						json_real((double)plan->slo_ns / NS_PER_MS) })
				: cJSON_CreateNull());
	for (int i = 0; i <= RESULT_FILES; i++)
		cJSON_DeleteItemFromObjectCaseSensitive(member(sweep->manifest, "files"),
							result_file_names[i]);
	return manifest_write(plan->directory, sweep->manifest, err);
}

static bool is_done(const struct sweep *sweep, const struct setting *setting)
{
	const cJSON *cells = member(sweep->manifest, "cells"), *cell;

	cJSON_ArrayForEach(cell, cells) {
		if (result_number(cell, "number") == setting->number)
			return true;
	}
	return false;
}

/* Keeps the plan's order. Debian 12's cJSON_InsertItemInArray() works only at the ends. */
static void insert_cell(cJSON *cells, cJSON *cell)
{
	cJSON_AddItemToArray(cells, cell);
	for (cJSON *other = cells->child, *next; other != cell; other = next) {
		next = other->next;
		if (result_number(other, "number") > result_number(cell, "number"))
			cJSON_AddItemToArray(cells, cJSON_DetachItemViaPointer(cells, other));
	}
}

static int run_cell(struct sweep *sweep, const struct setting *setting, const char *cells_directory,
		    struct error *err)
{
	static const char *const endings[] = { "log", "csv", "ops" };
	const char *directory = sweep->plan->directory;
	int result;
	cJSON *cell;

	if (is_done(sweep, setting))
		return 0;
	tell_start(sweep, setting);
	result = cell_measure(&sweep->meters, *setting, cells_directory, &cell, err);
	if (!cell)
		return result;
	mask_detail(cell, sweep->plan);
	result_set(cell, "order", count_done(sweep) + 1);
	insert_cell(member(sweep->manifest, "cells"), cell);
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		scoped(memory) char *name =
			string_printf(CELLS "/%u.%s", setting->number, endings[i]);

		manifest_add_file(sweep->manifest, directory, name);
	}
	result = manifest_write(directory, sweep->manifest, err)
			 ?: tables_write_all(directory, sweep->manifest, err);
	send_event(sweep, "cell_finished", "cell", cJSON_Duplicate(cell, true));
	return result;
}

/* A random order keeps a drift in the machine's speed from passing for the effect of an axis. */
static void shuffle(setting_vec *settings, uint32_t seed)
{
	unsigned short state[] = { 0x330e, seed, seed >> 16 };

	for (size_t i = settings->count; i > 1; i--) {
		struct setting *other = &settings->items[(size_t)(erand48(state) * (double)i)],
			       last = settings->items[i - 1];

		settings->items[i - 1] = *other;
		*other = last;
	}
}

static int run_cells(struct sweep *sweep, setting_vec *settings, struct error *err)
{
	scoped(memory) char *cells_directory = concat(sweep->plan->directory, "/" CELLS, NULL);
	int result = place_prepare_directory(cells_directory, 0777, &(bool){ false }, err);

	send_event(sweep, "started", "cells",
		   cJSON_Duplicate(member(sweep->manifest, "cells"), true));
	shuffle(settings, sweep->plan->seed);
	sweep_host_enable_controller(&sweep->host);
	if ((size_t)count_done(sweep) < sweep->count)
		meters_open(&sweep->meters, &sweep->host);
	for (size_t i = 0; i < settings->count && !result && !sweep->host.stop_signal; i++)
		result = run_cell(sweep, &settings->items[i], cells_directory, err);
	progress_clear(&sweep->progress);
	return result ?: sweep->host.stop_signal;
}

static int finish(struct sweep *sweep, struct error *err)
{
	const char *directory = sweep->plan->directory;
	int result = tables_write_all(directory, sweep->manifest, err);

	for (int i = 0; i <= RESULT_FILES; i++)
		manifest_add_file(sweep->manifest, directory, result_file_names[i]);
	set_member(sweep->manifest, "complete", cJSON_CreateTrue());
	result = FIRST_OF(result, manifest_write(directory, sweep->manifest, err),
			  manifest_audit(directory, err));
	if (result)
		return result;
	send_event(sweep, "finished", "directory", cJSON_CreateString(directory));
	if (!sweep->with_events) {
		scoped(memory) char *summary = owner_render(print_summary, sweep->manifest, -1, -1);

		fputs(summary ?: "", stdout);
	}
	return 0;
}

int sweep_run(const struct plan *plan, bool with_events, struct error *err)
{
	scoped(vec) setting_vec settings = plan_settings(plan);
	struct sweep sweep = { plan, with_events, .count = settings.count };
	scoped(fd) int lock = -1;
	bool is_new;
	int result = place_prepare_directory(plan->directory, 0777, &is_new, err)
			     ?: lock_directory(plan->directory, &lock, err) ?: sweep_host_open(&sweep.host, plan, err);

	curl_global_init(CURL_GLOBAL_DEFAULT);
	result = FIRST_OF(result, open_manifest(&sweep, err), run_cells(&sweep, &settings, err),
			  finish(&sweep, err));
	/* If it was refused, it leaves no empty directory of its own making. */
	if (result < 0 && result != -EBUSY && is_new)
		place_remove(plan->directory, AT_REMOVEDIR);
	curl_global_cleanup();
	meters_cleanup(&sweep.meters);
	sweep_host_cleanup(&sweep.host);
	cJSON_Delete(sweep.manifest);
	return result;
}
