#include "sources/meters/meters.h"

static bool read_meter(const struct meter *meter, uint64_t *value)
{
	char text[4096] = "\n";
	scoped(memory) char *line = concat("\n", meter->line ?: "", NULL);
	const char *at = proc_read(text + 1, sizeof(text) - 1, "%s", meter->path) > 0
				 ? strstr(text, line)
				 : NULL;

	at = at ? at + strlen(line) : NULL;
	if (at && meter->label)
		at = strstr(at, meter->label) ? strstr(at, meter->label) + strlen(meter->label)
					      : NULL;
	if (at)
		*value = strtoull(at, NULL, 10);
	return at;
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
	typeof(((struct meter_source *)source)->meters) *meters =
		&((struct meter_source *)source)->meters;
	size_t kept = 0;

	vec_for_each(meter, meters) {
		uint64_t value, rise;

		if (!read_meter(meter, &value)) {
			free(meter->path);
			continue;
		}
		rise = value >= meter->last ? value - meter->last
		       : meter->wraps_at    ? value + meter->wraps_at - meter->last
					    : 0;
		source_write(source, RECORD_READING, time_ns,
			     .reading = { meter->quantity, meter->subject,
					  rise * (meter->unit ?: 1),
					  take_delta(now_ns(), &meter->read_ns) });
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
