#include "sources/gpu/drm.h"

#include "base/proc.h"

struct engine_reading {
	uint64_t busy; /* nanoseconds, or cycles */
	uint64_t total_cycles;
	uint64_t time_ns;
};

/* The device is not opened to ask it, as whoever opens a card first becomes its master. */
struct drm_vendor drm_vendor_of(const char *node)
{
	scoped(memory) char *link = concat(node, "/device", NULL);
	scoped(memory) char *device = realpath(link, NULL);
	struct drm_vendor vendor = {};
	const char *driver;
	char text[4096];

	proc_read(text, sizeof(text), "%s/uevent", link);
	driver = strstr(text, "DRIVER=");
	driver = device && strcmp(lbasename(device), "vgem") == 0 ? "vgem"
		 : driver					  ? driver + strlen("DRIVER=")
								  : "";
	driver = starts_with(driver, "virtio") ? "virtio_gpu" : driver;
	snprintf(vendor.name, sizeof(vendor.name), "%.*s", (int)strcspn(driver, "\n"), driver);
	return vendor;
}

static uint64_t engine_field(const char *fdinfo, const char *prefix, const char *engine)
{
	scoped(memory) char *label = concat(prefix, engine, ":", NULL);
	uint64_t value = 0;

	proc_field(fdinfo, label, &value);
	return value;
}

static char *value_of(const char *fdinfo, const char *label)
{
	const char *value = strstr(fdinfo, label);

	value = value ? value + strlen(label) + strspn(value + strlen(label), " \t") : "";
	return xstrndup(value, strcspn(value, "\n"));
}

/* Most drivers give nanoseconds. xe gives busy cycles beside all cycles. */
void drm_read_engines(struct table *seen, const char *fdinfo, uint64_t time_ns,
		      drm_engine_visitor *visit, void *context)
{
	scoped(memory) char *driver = value_of(fdinfo, "drm-driver:");
	scoped(memory) char *slot = value_of(fdinfo, "drm-pdev:");
	scoped(memory) char *client = value_of(fdinfo, "drm-client-id:");
	const char *prefix = strstr(fdinfo, "drm-total-cycles-") ? "drm-cycles-" : "drm-engine-";

	for (const char *at = fdinfo; (at = strstr(at, prefix)); at++) {
		scoped(memory) char *engine =
			xstrndup(at + strlen(prefix), strcspn(at + strlen(prefix), ":\n"));
		scoped(memory) char *name =
			concat(driver, " ", slot, *slot ? " " : "", engine, NULL);
		scoped(memory) char *key = concat(name, " ", client, NULL);
		struct engine_reading *last, before;
		uint64_t busy, cycles;

		if (starts_with(engine, "capacity-"))
			continue;
		last = table_get_bytes(seen, key, strlen(key), sizeof(*last));
		before = *last;
		last->time_ns = time_ns;
		busy = take_delta(engine_field(fdinfo, prefix, engine), &last->busy);
		cycles = take_delta(engine_field(fdinfo, "drm-total-cycles-", engine),
				    &last->total_cycles);
		if (last->total_cycles)
			busy = (uint64_t)((double)busy / (double)MAX(cycles, 1) *
					  (double)(time_ns - before.time_ns));
		busy /= engine_field(fdinfo, "drm-engine-capacity-", engine) ?: 1;
		if (before.time_ns && before.time_ns < time_ns)
			visit(context, name, busy, time_ns - before.time_ns);
	}
}
