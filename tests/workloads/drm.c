/* Buffers and fences on the DRM devices that are named, with one leak. It prints their bytes. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "workload.h"

#define BUFFERS 20
#define LEAKS 3
#define FENCES 4
#define FENCE_US 100000

struct dumb_buffer {
	uint32_t height, width, bits, flags, handle, pitch;
	uint64_t size_bytes;
};

struct handle_and_value {
	uint32_t handle, flags;
	uint64_t value;
};

struct export
{
	uint32_t handle, flags;
	int32_t fd;
};

struct resource {
	uint32_t target, format, bind, width, height, depth, layers, level, samples, flags;
	uint32_t handle, resource, size_bytes, stride;
};

#define GEM_CLOSE _IOW('d', 0x09, uint64_t)
#define HANDLE_TO_FD _IOWR('d', 0x2d, struct export)
#define CREATE_DUMB _IOWR('d', 0xb2, struct dumb_buffer)
#define MAP_DUMB _IOWR('d', 0xb3, struct handle_and_value)
#define FENCE_ATTACH _IOWR('d', 0x41, struct handle_and_value)
#define FENCE_SIGNAL _IOW('d', 0x42, uint64_t)
#define RESOURCE_CREATE _IOWR('d', 0x44, struct resource)
#define RESOURCE_WAIT _IOWR('d', 0x48, uint64_t)
#define NO_SUCH_COMMAND _IO('d', 0x9f)
#define DMA_BUF_SYNC _IOW('b', 0, uint64_t)

static int vgem;
static uint64_t allocated_bytes;

INLINE void ask(int fd, unsigned long command, void *argument)
{
	if (ioctl(fd, command, argument) != 0) {
		fprintf(stderr, "drm: ioctl %#lx: %m\n", command);
		exit(2);
	}
}

INLINE struct dumb_buffer create(int fd, uint32_t side)
{
	struct dumb_buffer buffer = { side, side, 32 };

	ask(fd, CREATE_DUMB, &buffer);
	allocated_bytes += buffer.size_bytes;
	return buffer;
}

KEEP static void draw_frame(void)
{
	struct dumb_buffer buffer = create(vgem, 64);
	struct handle_and_value map = { buffer.handle };
	char *pixels;

	ask(vgem, MAP_DUMB, &map);
	pixels = mmap(NULL, buffer.size_bytes, PROT_WRITE, MAP_SHARED, vgem, (off_t)map.value);
	*pixels = 1;
	munmap(pixels, buffer.size_bytes);
	ask(vgem, GEM_CLOSE, &(uint64_t){ buffer.handle });
}

KEEP static uint64_t leak_texture(void)
{
	return create(vgem, 256).size_bytes;
}

KEEP static void use_and_close(const char *path)
{
	int fd = open(path, O_RDWR);

	create(fd, 128);
	close(fd);
}

static void *signal_later(void *fence)
{
	usleep(FENCE_US);
	ask(vgem, FENCE_SIGNAL, fence);
	return NULL;
}

KEEP static void wait_for_fence(uint32_t handle, int buffer, int by_polling)
{
	struct handle_and_value attach = { handle, 1 };
	pthread_t thread;

	ask(vgem, FENCE_ATTACH, &attach);
	pthread_create(&thread, NULL, signal_later, &attach.value);
	if (by_polling)
		poll(&(struct pollfd){ buffer, POLLIN }, 1, -1);
	else
		ask(buffer, DMA_BUF_SYNC, &(uint64_t){ 1 });
	pthread_join(thread, NULL);
}

KEEP static void use_virtio(const char *path)
{
	struct resource resource = { 2, 1, 2, 64, 64, 1, 1, .size_bytes = 16384 };
	int fd = open(path, O_RDWR);

	ask(fd, RESOURCE_CREATE, &resource);
	allocated_bytes += resource.size_bytes;
	ask(fd, RESOURCE_WAIT, &(uint64_t){ resource.handle });
	ask(fd, GEM_CLOSE, &(uint64_t){ resource.handle });
}

int main(int argc, char **argv)
{
	uint64_t leaked_bytes = 0;
	struct export shared;

	if (argc != 3)
		return 2;
	vgem = open(argv[1], O_RDWR);
	for (int i = 0; i < BUFFERS; i++)
		draw_frame();
	for (int i = 0; i < LEAKS; i++)
		leaked_bytes += leak_texture();
	use_and_close(argv[1]);
	shared = (struct export){ create(vgem, 32).handle, O_RDWR };
	ask(vgem, HANDLE_TO_FD, &shared);
	for (int i = 0; i < FENCES; i++)
		wait_for_fence(shared.handle, shared.fd, i % 2);
	ask(vgem, GEM_CLOSE, &(uint64_t){ shared.handle });
	ioctl(vgem, NO_SUCH_COMMAND, NULL);
	use_virtio(argv[2]);
	printf("allocated=%lu leaked=%lu\n", allocated_bytes, leaked_bytes);
	return 0;
}
