/* What GPUs did and when they idled, by their own clocks. It adds to the group of topics/gpu.c. */
#include "analysis/devices/gpu_roofs.h"
#include "analysis/topics/describe.h"

#define MIN_NOTABLE_SHARE 0.01

static const struct device_time *time_of(const struct field *field)
{
	return &profile_of(field)->device_time;
}

static void put_time(struct field *row, double device_ns)
{
	double share = RATIO(device_ns, time_of(row)->total_ns);

	put_ns(row, "device_ns", device_ns);
	put_share(row, "share", share);
	demote_if(row, FOR_PEOPLE, share < MIN_NOTABLE_SHARE);
}

static void fill_work(struct field *row, const void *item)
{
	const struct gpu_kernel *kernel = item;
	bool has_bytes = kernel->work != GPU_KERNEL;

	put_text(row, "kind",
		 kernel->is_communication
			 ? "communication"
			 : (const char *[]){ "kernel", "copy", "set" }[kernel->work]);
	put_string(row, "name", kernel->name);
	put_count(row, "runs", kernel->runs);
	put_time(row, (double)kernel->device_ns);
	put_ns(row, "mean_ns", RATIO(kernel->device_ns, kernel->runs));
	put_ns(row, "max_ns", kernel->max_ns);
	put_bytes(row, "bytes", IF_KNOWN(has_bytes, kernel->bytes));
	put_real(row, "gb_per_s", IF_KNOWN(has_bytes, RATIO(kernel->bytes, kernel->device_ns)));
	put_ns(row, "pageable_ns", IF_KNOWN(kernel->work == GPU_COPY, kernel->pageable_ns));
}

static void put_track(struct field *row, const struct gpu_track *track)
{
	put_ns(row, "busy_ns", track->busy_ns);
	put_ns(row, "idle_ns", track->idle_ns);
	put_ns(row, "host_wait_ns", track->host_wait_ns);
	put_ns(row, "kernel_gap_ns", track->kernel_gap_ns);
}

static void fill_stream(struct field *row, const void *item)
{
	const struct gpu_track *stream = item;

	put_pid(row, stream->process);
	put_id(row, "device", stream->device);
	put_id(row, "stream", stream->stream);
	put_track(row, stream);
}

static void fill_device(struct field *row, const void *item)
{
	const struct gpu_track *device = item;
	struct gpu_roofs roofs = gpu_roofs_of(&device->facts);

	put_pid(row, device->process);
	put_id(row, "device", device->device);
	put_string(row, "name", device->facts.name);
	put_track(row, device);
	put_status(row, "peak_status", STATUS_ESTIMATED);
	put_real(row, "peak_fp32_gflops_per_s", roofs.fp32_gflops_per_s);
	put_real(row, "peak_fp16_gflops_per_s", roofs.fp16_gflops_per_s);
	put_real(row, "peak_gb_per_s", roofs.gb_per_s);
}

static void fill_operator(struct field *row, const void *item)
{
	const struct device_sum *sum = item;

	put_string(row, "name", sum->key);
	put_status(row, "status",
		   MAX(row->status, sum->is_estimated ? STATUS_ESTIMATED : STATUS_EXACT));
	put_time(row, sum->total_ns);
	put_real(row, "gflops_per_s", IF_KNOWN(sum->flops, sum->flops / sum->rated_ns));
	put_real(row, "gb_per_s", IF_KNOWN(sum->bytes, sum->bytes / sum->rated_ns));
}

void put_operator_device_ns(struct field *row, uint32_t name)
{
	const struct device_sum *sum = device_time_of_operator(time_of(row), name);
	enum status status = sum ? MAX(status_of(row, SOURCE_DEVICE_TIME),
				       sum->is_estimated ? STATUS_ESTIMATED : STATUS_EXACT)
				 : profile_device_sites_status(profile_of(row));

	put_ns(row, "device_ns",
	       IF_KNOWN(device_time_is_joined(time_of(row)) && (sum || status == STATUS_EXACT),
			sum ? sum->total_ns : 0))
		->status = status;
}

static void fill_layer(struct field *row, const void *item)
{
	const struct device_sum *sum = item;

	put_layer_names(row, sum->layer);
	put_time(row, sum->total_ns);
}

static void fill_line(struct field *row, const void *item)
{
	const struct device_sum *sum = item;

	put_frame(row, "frame", sum->key);
	put_label(row, "line", label_line, sum->key);
	put_time(row, sum->total_ns);
}

static void fill_wait(struct field *row, const void *item)
{
	const struct device_sum *sum = item;

	put_status(row, "status",
		   MAX(row->status, sum->is_estimated ? STATUS_ESTIMATED : STATUS_EXACT));
	put_count(row, "calls", sum->count);
	put_ns(row, "total_ns", sum->total_ns);
	put_ns(row, "idle_after_ns", sum->drained_ns);
	put_stack(row, sum->key);
	put_label(row, "site", label_gpu_wait, sum->key);
}

/* What rests on the order of single activities. */
static struct field *joined(struct field *field)
{
	if (measured_by(SOURCE_DEVICE_TIME, field) && time_of(field)->events > MAX_DEVICE_EVENTS)
		field_set_absent(field, "the GPUs had too many events to put in order");
	return field;
}

static void describe(struct field *root, const struct profile *profile)
{
	const struct device_time *time = &profile->device_time;
	struct field *gpu = field_find(root, "gpu"), *layers;
	enum status sites_status = profile_device_sites_status(profile);

	put_status(gpu, "device_status", status_of(gpu, SOURCE_DEVICE_TIME));
	measured_by(SOURCE_DEVICE_TIME, put_ns(gpu, "device_ns", time->total_ns));
	measured_by(SOURCE_DEVICE_TIME, put_table(gpu, "work", fill_work, &time->kernels));
	joined(put_table(gpu, "timed_devices", fill_device, &time->devices));
	joined(put_table(gpu, "streams", fill_stream, &time->streams));
	joined(put_ns(gpu, "communication_ns", time->communication_ns));
	joined(put_ns(gpu, "exposed_communication_ns", time->exposed_communication_ns));
	joined(put_ns(gpu, "unattributed_ns", time->unattributed_ns));
	joined(put_table(gpu, "host_waits", fill_wait, &time->waits));
	joined(put_table(gpu, "operators", fill_operator, &time->operators));
	put_status(gpu, "sites_status", sites_status);
	joined(put_table(gpu, "lines", fill_line, &time->lines))->status = sites_status;
	/* A backward kernel has a layer only if its operator's call was seen. */
	layers = joined(put_table(gpu, "layers", fill_layer, &time->layers));
	layers->status = profile->operators.status == STATUS_EXACT
				 ? sites_status
				 : MAX(sites_status, STATUS_PARTIAL);
}

#define TIME_COLUMNS                    \
	{ "device_ns", "Device time" }, \
	{                               \
		"share", "Share"        \
	}
#define TRACK_COLUMNS                                                                     \
	{ "busy_ns", "Busy" }, { "idle_ns", "Idle" }, { "host_wait_ns", "For the host" }, \
	{                                                                                 \
		"kernel_gap_ns", "Between kernels"                                        \
	}

const struct topic device_time_topic = {
	"Device time",
	VIEWS({ "gpu_devices", "GPUs, from their first work to their last", "gpu.timed_devices.*",
		4,
		COLUMNS({ "pid", "PID" }, { "device", "GPU" }, { "name", "Model" }, TRACK_COLUMNS,
			{ "peak_fp32_gflops_per_s", "FP32 GFLOP/s", DETAIL },
			{ "peak_fp16_gflops_per_s", "FP16 GFLOP/s", DETAIL },
			{ "peak_gb_per_s", "GB/s", DETAIL }) },
	      { "gpu_work", "Kernels and copies", "gpu.work.*", 5,
		COLUMNS({ "name", "Name" }, { "kind", "Kind" }, TIME_COLUMNS, { "runs", "Runs" },
			{ "mean_ns", "Mean" }, { "bytes", "Bytes", DETAIL },
			{ "gb_per_s", "GB/s", DETAIL }) },
	      { "gpu_operators", "Device time by operator", "gpu.operators.*", 5,
		COLUMNS({ "name", "Operator" }, TIME_COLUMNS, { "gflops_per_s", "GFLOP/s" },
			{ "gb_per_s", "GB/s" }) },
	      { "gpu_lines", "Device time by line", "gpu.lines.*", 3,
		COLUMNS({ "line", "Line" }, TIME_COLUMNS) },
	      { "gpu_layers", "Device time by layer, each with those under it", "gpu.layers.*", 0,
		COLUMNS({ "layer", "Layer" }, { "class", "Class" }, TIME_COLUMNS) },
	      { "gpu_waits", "Where the host waits for the GPU", "gpu.host_waits.*", 2,
		COLUMNS({ "site", "Site" }, { "total_ns", "Waited" }, { "calls", "Calls" },
			{ "idle_after_ns", "GPU idle after" }) },
	      { "gpu_streams", "Streams", "gpu.streams.*", 0,
		COLUMNS({ "pid", "PID" }, { "device", "GPU" }, { "stream", "Stream" },
			TRACK_COLUMNS) }),
	{ "gpu_work", "Kernels and copies, by device time", UNIT_NS,
	  MEASURES({ "gpu.work.*", "{name:20000}", "device_ns", PER_STEP }) },
	describe,
};
