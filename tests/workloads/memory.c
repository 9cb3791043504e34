/*
 * Planted habits of memory. With "healthy" after the mode, each does like work without the fault.
 *
 * memory fragment  keeps every tenth of 48 MiB of blocks of SIZE bytes (1000); or the first tenth
 * memory threaded  the same, in a thread's own arena
 * memory churn     BLOCKS (20,000) that are freed at once; or one that is reused
 * memory spike     64 MiB more for 150 ms in a run of 1.2 s; or throughout
 * memory buffers   32 MiB each that are hot, cold and untouched; or all hot
 * memory leak      keeps a block of 64 KiB from each step of 5 ms; or the last 40 in a cache
 * memory start-up  keeps them for the first 40% of the run
 * memory resize    grows one block by 64 KiB a step
 * memory unmapped  keeps a mapping of 64 KiB from each step
 * memory mappings  touches 64 MiB from malloc, reserves 1 GiB, and maps a file of 256 MiB
 * memory remap     of 64 MiB touched, leaves 16 MiB after a partial munmap, mremaps and a fixed map
 * LARGE_MIB (0) adds so many blocks of 1 MiB to the first two, half of them aligned to 64 bytes.
 * STEPS (200) sets how many steps there are, and NOISE how many brief blocks each has.
 */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/mman.h>

#include "workload.h"

#define MIB (1L << 20)
#define STEP_BYTES (64 << 10)
#define BUFFER_BYTES (32 * MIB)

static void *volatile sink;
static bool is_healthy;

INLINE void *filled(size_t size_bytes)
{
	return sink = memset(malloc(size_bytes), 1, size_bytes);
}

INLINE char *mapped(void *address, size_t size_bytes, int protection, int flags)
{
	return mmap(address, size_bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

static KEEP void *fragment(void *unused)
{
	long size_bytes = setting("SIZE", 1000), count = setting("MIB", 48) * MIB / size_bytes;
	void **blocks = (void **)mapped(NULL, count * sizeof(*blocks), PROT_READ | PROT_WRITE, 0);

	for (long i = 0; i < setting("LARGE_MIB", 0); i++)
		sink = memset(i % 2 ? malloc(MIB) : aligned_alloc(64, MIB), 1, MIB);
	for (long i = 0; i < count; i++)
		blocks[i] = filled(size_bytes);
	for (long i = count - 1; i >= 0; i--) {
		if (is_healthy ? i >= count / 10 : i % 10 != 9)
			free(blocks[i]);
	}
	if (is_healthy)
		malloc_trim(0);
	usleep(700000);
	return NULL;
}

static KEEP void churn(void)
{
	void *kept = malloc(200);
	long blocks = setting("BLOCKS", 20000);

	for (int i = 0; i < blocks; i++) {
		sink = memset(is_healthy ? kept : malloc(200), i, 200);
		if (!is_healthy)
			free(sink);
	}
	free(kept);
}

static KEEP void *take_extra(void)
{
	return filled(64 * MIB);
}

static KEEP void spike(void)
{
	void *base = filled(8 * MIB), *extra = is_healthy ? take_extra() : NULL;

	usleep(500000);
	extra = extra ?: take_extra();
	usleep(150000);
	if (!is_healthy)
		free(extra);
	usleep(550000);
	free(base);
}

#define BUFFER(name)                         \
	static KEEP long *make_##name(void)  \
	{                                    \
		return malloc(BUFFER_BYTES); \
	}
BUFFER(hot)
BUFFER(cold)
BUFFER(untouched)

static KEEP void buffers(void)
{
	long *all[] = { make_hot(), make_cold(), make_untouched() }, sum = 0;
	double end_ms;

	for (int i = 0; i < (is_healthy ? 3 : 2); i++)
		memset(all[i], 1, BUFFER_BYTES);
	end_ms = clock_ms(CLOCK_MONOTONIC) + 900;
	for (long turn = 0; clock_ms(CLOCK_MONOTONIC) < end_ms; turn++) {
		const long *buffer = all[is_healthy ? turn % 3 : 0];

		for (size_t i = 0; i < BUFFER_BYTES / sizeof(long); i += 8)
			sum += buffer[i];
	}
	sink = (void *)sum;
}

static KEEP void *keep_block(void)
{
	return filled(STEP_BYTES);
}

static KEEP void *grow_block(void *block, long step)
{
	block = realloc(block, (step + 1) * STEP_BYTES);
	memset((char *)block + step * STEP_BYTES, 1, STEP_BYTES);
	return block;
}

static KEEP void keep_mapping(void)
{
	memset(mapped(NULL, STEP_BYTES, PROT_READ | PROT_WRITE, 0), 1, STEP_BYTES);
}

/* All but the mappings is released at the end, as an interpreter would do. */
static void take_steps(int argc, char **argv)
{
	long steps = setting("STEPS", 200), noise = setting("NOISE", 2);
	void **kept = calloc(steps, sizeof(*kept));

	for (long step = 0; step < steps; step++) {
		long place = is_healthy ? step % 40 : step;

		for (long i = 0; i < noise; i++)
			free(sink = malloc(100));
		if (is_mode(argc, argv, "resize")) {
			kept[0] = grow_block(kept[0], step);
		} else if (is_mode(argc, argv, "unmapped")) {
			keep_mapping();
		} else if (is_mode(argc, argv, "leak") || step < steps * 4 / 10) {
			free(kept[place]);
			kept[place] = keep_block();
		}
		usleep(5000);
	}
	for (long step = 0; step < steps; step++)
		free(kept[step]);
	free(kept);
}

static KEEP int make_mappings(void)
{
	int file = open("sparse", O_RDWR | O_CREAT, 0600);
	volatile char *bytes;

	filled(64 * MIB);
	mapped(NULL, 1024 * MIB, PROT_NONE, MAP_NORESERVE);
	if (ftruncate(file, 256 * MIB) != 0)
		return 1;
	bytes = mmap(NULL, 256 * MIB, PROT_READ, MAP_PRIVATE, file, 0);
	for (long i = 0; i < 32 * MIB; i += 4096)
		(void)bytes[i];
	return usleep(400000);
}

static KEEP void touch_pages(char *pages, size_t size_bytes)
{
	memset(pages, 1, size_bytes);
}

static KEEP void *populate(void)
{
	return mapped(NULL, 24 * MIB, PROT_READ | PROT_WRITE, MAP_POPULATE);
}

static KEEP int remap(void)
{
	char *pages = mapped(NULL, 64 * MIB, PROT_READ | PROT_WRITE, 0),
	     *elsewhere = mapped(NULL, 32 * MIB, PROT_NONE, 0);

	touch_pages(pages, 64 * MIB);
	munmap(pages + 48 * MIB, 16 * MIB);
	mapped(pages + 32 * MIB, 16 * MIB, PROT_NONE, MAP_FIXED);
	if (mremap(pages, 32 * MIB, 40 * MIB, 0) != MAP_FAILED || munmap(pages + 1, 32 * MIB) == 0)
		return 1;
	pages = mremap(pages, 32 * MIB, 32 * MIB, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere);
	madvise(pages, 16 * MIB, MADV_DONTNEED);
	return munmap(populate(), 8 * MIB);
}

KEEP static void hoard(void)
{
	for (char *block; (block = malloc(1 << 20));) /* NOLINT(clang-analyzer-unix.Malloc) */
		memset(block, 1, 1 << 20);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	is_healthy = argc > 2;
	pause_at("ready");
	if (is_mode(argc, argv, "mappings"))
		return make_mappings();
	if (is_mode(argc, argv, "hoard"))
		hoard();
	if (is_mode(argc, argv, "remap"))
		return remap();
	if (is_mode(argc, argv, "threaded"))
		return pthread_create(&thread, NULL, fragment, NULL) || pthread_join(thread, NULL);
	if (is_mode(argc, argv, "fragment"))
		fragment(NULL);
	else if (is_mode(argc, argv, "churn"))
		churn();
	else if (is_mode(argc, argv, "spike"))
		spike();
	else if (is_mode(argc, argv, "buffers"))
		buffers();
	else
		take_steps(argc, argv);
	return 0;
}
