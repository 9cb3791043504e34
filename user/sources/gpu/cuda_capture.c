#include "sources/gpu/cuda_capture.h"

#define STREAM_PER_THREAD 2

/* 0 is the thread's own stream too, or else the legacy one, which cannot be used in a capture. */
uint64_t cuda_stream_key(uint64_t handle, uint32_t tid)
{
	return handle && handle != STREAM_PER_THREAD ? handle : 1ULL << 63 | tid;
}

void cuda_capture_begin(struct cuda_capture *capture, uint64_t stream)
{
	*table_get(&capture->streams, &stream, uint64_t) = stream;
}

static void remove_members(struct table *members, uint64_t first_stream)
{
	table_for_each(uint64_t, first, members) {
		if (*first == first_stream)
			table_remove(members, first);
	}
}

void cuda_capture_end(struct cuda_capture *capture, uint64_t stream)
{
	remove_members(&capture->streams, stream);
	remove_members(&capture->events, stream);
}

void cuda_capture_record(struct cuda_capture *capture, uint64_t event, uint64_t stream)
{
	const uint64_t *first = table_find(&capture->streams, &stream);
	uint64_t *earlier = table_find(&capture->events, &event);

	if (first)
		*table_get(&capture->events, &event, uint64_t) = *first;
	else if (earlier)
		table_remove(&capture->events, earlier);
}

void cuda_capture_wait(struct cuda_capture *capture, uint64_t event, uint64_t stream)
{
	const uint64_t *first = table_find(&capture->events, &event);

	if (first)
		*table_get(&capture->streams, &stream, uint64_t) = *first;
}

bool cuda_capture_has(const struct cuda_capture *capture, uint64_t stream)
{
	return table_find(&capture->streams, &stream);
}

void cuda_capture_cleanup(struct cuda_capture *capture)
{
	table_clear(&capture->streams);
	table_clear(&capture->events);
}
