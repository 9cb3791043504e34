#include "sources/meters/meters.h"

/* Returns what follows the first `wanted` in the text, or NULL. The text may be NULL. */
static const char *after(const char *text, const char *wanted)
{
	const char *at = text ? strstr(text, wanted) : NULL;

	return at ? at + strlen(wanted) : NULL;
}

static bool read_meter(const struct meter *meter, uint64_t *value)
{
	scoped(memory) char *line = concat("\n", meter->line ?: "", NULL);
	char text[4096] = "\n";
	const char *number;

	if (proc_read(text + 1, sizeof(text) - 1, "%s", meter->path) <= 0)
		return false;
	number = after(after(text, line), meter->label ?: "");
	if (number)
		*value = strtoull(number, NULL, 10);
	return number;
}

bool meters_add(struct source *source, const char *subject, const char *path, struct meter meter)
{
	meter.path = xstrdup(path);
	meter.read_ns = now_ns();
	if (!read_meter(&meter, &meter.last)) {
		free(meter.path);
		return false;
	}
	meter.subject = source_string(source, subject);
	vec_push(&((struct meter_source *)source)->meters, meter);
	return true;
}

void meters_set_active(struct source *source, bool active, uint64_t time_ns)
{
	vec_for_each(meter, &((struct meter_source *)source)->meters) {
		if (active && read_meter(meter, &meter->last))
			meter->read_ns = now_ns();
	}
}

/* One that can no longer be read, such as a cgroup's that has gone, is dropped. */
void meters_flush(struct source *source, uint64_t time_ns)
{
	meter_vec *meters = &((struct meter_source *)source)->meters;
	size_t kept = 0;

	vec_for_each(meter, meters) {
		uint64_t value, rise = 0;

		if (!read_meter(meter, &value)) {
			free(meter->path);
			continue;
		}
		if (value >= meter->last)
			rise = value - meter->last;
		else if (meter->wraps_at)
			rise = value + meter->wraps_at - meter->last;
		source_write(source, RECORD_READING, time_ns, 0,
			     .reading = { .quantity = meter->quantity,
					  .subject = meter->subject,
					  .value = rise * (meter->unit ?: 1),
					  .measured_ns = take_delta(now_ns(), &meter->read_ns) });
		meter->last = value;
		meters->items[kept++] = *meter;
	}
	meters->count = kept;
}

void meters_destroy(struct source *source)
{
	vec_for_each(meter, &((struct meter_source *)source)->meters)
		free(meter->path);
	vec_free(&((struct meter_source *)source)->meters);
}
