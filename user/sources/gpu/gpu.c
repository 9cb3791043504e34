/* GPU drivers: their ioctls by name, the memory that those make, fences, and engines' busy time. */
#include <glob.h>

#include "sources/gpu/call_totals.h"
#include "sources/gpu/device.h"
#include "sources/gpu/drm.h"
#include "sources/gpu/gpu_commands.h"

#include "gpu.skel.h"

#define NVIDIA_CONTROL_MINOR 255
#define NVIDIA_MODESET_MINOR 254
#define FIRST_RENDER_MINOR 128

struct gpu_device {
	uint32_t name;
	struct drm_vendor vendor;
};

struct client {
	uint32_t pid;
	uint32_t fd;
};

struct gpu_source {
	struct source base;
	struct gpu_bpf *bpf;
	bool has_rested; /* and so takes no more blocks, whose frees it could miss */
	struct call_totals totals;
	struct table devices; /* by major and minor */
	struct table clients; /* its keys are the struct clients that made DRM ioctls */
	struct table engines;
};

static void mark_allocating(struct gpu_bpf *bpf, enum gpu_driver driver, const char *vendor)
{
	for (int number = 0; number < IOCTL_NUMBERS; number++)
		bpf->rodata->allocates[driver][number] |=
			gpu_command_can_allocate(driver, vendor, number);
}

static int gpu_load(struct source *source, struct error *err)
{
	const struct gpu_majors *majors = &source->context->features.gpu_majors;
	struct gpu_source *gpu = (void *)source;
	struct bpf_program *program;
	glob_t nodes = {};

	if (memcmp(majors, &(struct gpu_majors){}, sizeof(*majors)) == 0)
		return source_decline(source, CAVEAT_NO_GPU_DRIVER);
	gpu->bpf = source_open_object(source, gpu);
	gpu->bpf->rodata->stack_quota_ns =
		config_quota_ns(source->context->config, CALL_STACKS_PER_BUDGET_PERCENT);
	for (enum gpu_driver driver = 0; driver < GPU_DRIVERS; driver++)
		mark_allocating(gpu->bpf, driver, "");
	glob("/sys/class/drm/*[0-9]", 0, NULL, &nodes);
	for (size_t i = 0; i < nodes.gl_pathc; i++)
		mark_allocating(gpu->bpf, GPU_DRM, drm_vendor_of(nodes.gl_pathv[i]).name);
	globfree(&nodes);
	bpf_object__for_each_program(program, gpu->bpf->obj) {
		if (starts_with(bpf_program__name(program), "on_fence"))
			bpf_program__set_autoload(program, majors->of[GPU_DRM]);
	}
	return source_load_object(source, err);
}

static char *device_text(const struct device_file *file, const char *vendor)
{
	switch (file->driver) {
	case GPU_NVIDIA:
		return string_printf(file->minor == NVIDIA_CONTROL_MINOR   ? "nvidiactl"
				     : file->minor == NVIDIA_MODESET_MINOR ? "nvidia-modeset"
									   : "nvidia%u",
				     file->minor);
	case GPU_UVM:
		return xstrdup(file->minor ? "nvidia-uvm-tools" : "nvidia-uvm");
	case GPU_DRM:
		return string_printf(*vendor ? "%s%u (%s)" : "%s%u",
				     file->minor >= FIRST_RENDER_MINOR ? "renderD" : "card",
				     file->minor, vendor);
	default:
		return xstrdup(file->driver ? "kfd" : "");
	}
}

static const struct gpu_device *device_of(struct gpu_source *gpu, const struct device_file *file)
{
	struct gpu_device *device = table_get(
		&gpu->devices, (&(uint32_t[]){ file->major, file->minor }), struct gpu_device);

	if (!device->name) {
		scoped(memory) char *node =
			string_printf("/sys/dev/char/%u:%u", file->major, file->minor);
		scoped(memory) char *text = NULL;

		device->vendor = drm_vendor_of(node);
		text = device_text(file, device->vendor.name);
		device->name = source_string(&gpu->base, text);
	}
	return device;
}

struct engine_visit {
	struct source *source;
	uint64_t time_ns;
	uint32_t process;
};

static void write_engine(void *context, const char *engine, uint64_t busy_ns, uint64_t measured_ns)
{
	const struct engine_visit *visit = context;

	source_write(visit->source, RECORD_READING, visit->time_ns, visit->process,
		     .reading = { .quantity = QUANTITY_ENGINE_BUSY_NS,
				  .subject = source_string(visit->source, engine),
				  .value = busy_ns,
				  .measured_ns = measured_ns });
}

/* Returns whether it is still a client that has any. */
static bool read_engines(struct gpu_source *gpu, const struct client *client, uint64_t time_ns)
{
	const struct process *process = table_find(&gpu->base.context->processes, &client->pid);
	char text[8192];

	if (!process ||
	    proc_read(text, sizeof(text), "/proc/%u/fdinfo/%u", client->pid, client->fd) <= 0)
		return false;
	drm_read_engines(&gpu->engines, text, time_ns, write_engine,
			 &(struct engine_visit){ &gpu->base, time_ns, process->id });
	return strstr(text, "drm-driver:");
}

static void take_ioctl(struct gpu_source *gpu, const struct ioctl_event *event)
{
	const struct gpu_device *device = device_of(gpu, &event->file);
	struct command_meaning meaning = gpu_command_decode(event, device->vendor.name);
	scoped(memory) char *number = meaning.name ? NULL : string_printf("0x%08x", event->command);
	struct device_handle handle = { meaning.scope, meaning.handle };
	struct client client = { event->call.head.pid, event->file.fd };

	source_set_idle(&gpu->base, CAVEAT_NONE);
	call_totals_add(&gpu->totals, &event->call,
			(call_tally){ .kind = CALLS_IOCTL,
				      .subject = device->name,
				      .name = source_string(&gpu->base, meaning.name ?: number),
				      .errors = meaning.has_failed });
	if (meaning.is_undecoded)
		device_caveat(&gpu->base, CAVEAT_UNKNOWN_NVIDIA_DRIVER);
	if (meaning.effect == EFFECT_ALLOCATES && !event->is_within_cuda && gpu->has_rested)
		device_caveat(&gpu->base, CAVEAT_RESTED);
	else if (meaning.effect == EFFECT_ALLOCATES && !event->is_within_cuda)
		device_allocate(&gpu->base, &event->call, handle,
				(struct device_block){
					.pool = meaning.pool,
					.size_bytes = meaning.size_bytes,
					.stack = call_totals_stack(&gpu->totals, &event->call),
					.file = event->file.id });
	else if (meaning.effect == EFFECT_FREES)
		device_free(&gpu->base, &event->call, handle);
	if (event->file.driver == GPU_DRM && !table_find(&gpu->clients, &client)) {
		table_get(&gpu->clients, &client, bool);
		read_engines(gpu, &client, now_ns());
	}
}

static void take_fence(struct gpu_source *gpu, const struct fence_event *event)
{
	enum call_kind kind = event->span == FENCE_WAITED ? CALLS_FENCE_WAIT
			      : event->span == FENCE_JOB  ? CALLS_JOB
							  : CALLS_JOB_QUEUED;
	uint32_t device = device_of(gpu, &event->file)->name;

	call_totals_add(&gpu->totals, &event->call,
			(call_tally){ .kind = kind, .subject = device });
	call_totals_write_span(&gpu->base, &event->call, kind, device);
}

static void gpu_consume(struct source *source, struct process *process, const struct event *event)
{
	struct gpu_source *gpu = (void *)source;

	if (event->type == EVENT_IOCTL_STACK)
		call_totals_keep_stack(&gpu->totals, process, (const void *)event);
	else if (event->type == EVENT_IOCTL)
		take_ioctl(gpu, (const void *)event);
	else if (event->type == EVENT_FENCE)
		take_fence(gpu, (const void *)event);
	else if (event->type == EVENT_DEVICE_CLOSED)
		device_close_file(source, (const void *)event);
	if (event->type == EVENT_IOCTL)
		call_totals_drop_stack(&gpu->totals, event);
}

static void gpu_flush(struct source *source, uint64_t time_ns)
{
	struct gpu_source *gpu = (void *)source;
	const struct gpu_bpf__bss *counts = gpu->bpf->bss;
	struct gpu_majors majors = features_gpu_majors();

	call_totals_flush(&gpu->totals, source, time_ns, source_tally(source).cost_ns,
			  counts->lost_events, counts->lost_stacks);
	table_for_each(bool, client, &gpu->clients) {
		if (!read_engines(gpu, table_key(client), time_ns))
			table_remove(&gpu->clients, client);
	}
	if (memcmp(&majors, &source->context->features.gpu_majors, sizeof(majors)) != 0)
		source_caveat(source, CAVEAT_DRIVER_LOADED_LATE);
}

static bool gpu_set_resting(struct source *source, bool is_resting)
{
	struct gpu_source *gpu = (void *)source;
	const struct source *device = source_peer(source, SOURCE_DEVICE);

	gpu->bpf->bss->resumed_ns = now_ns();
	if (!is_resting)
		return source_resume_hooks(source);
	source_rest_hook(&gpu->bpf->links.on_call);
	source_rest_hook(&gpu->bpf->links.on_return);
	gpu->has_rested = true;
	if (device && !device->idle)
		device_caveat(source, CAVEAT_RESTED);
	return true;
}

static void gpu_destroy(struct source *source)
{
	struct gpu_source *gpu = (void *)source;

	call_totals_cleanup(&gpu->totals);
	table_clear(&gpu->devices);
	table_clear(&gpu->clients);
	table_clear(&gpu->engines);
}

const struct source_ops gpu_ops = {
	.purpose = "the ioctls of NVIDIA's, DRM's and KFD's drivers, and DRM's fences and engines",
	.size_bytes = sizeof(struct gpu_source),
	.is_optional = true,
	.idle = CAVEAT_NO_GPU_CALL,
	.leeway = LEEWAY_SCALES,
	.rest_caveat = CAVEAT_RESTED,
	.load = gpu_load,
	.attach = source_attach_object,
	.consume = gpu_consume,
	.set_resting = gpu_set_resting,
	.flush = gpu_flush,
	.destroy = gpu_destroy,
};
