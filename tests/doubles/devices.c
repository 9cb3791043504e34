/*
 * Stands in for the kernel drivers of NVIDIA and of AMD's KFD, through CUSE: devices of their names
 * and numbers, on which every ioctl succeeds and gives its argument back. For the guest only.
 */
#include <fcntl.h>
#include <linux/fuse.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define MAX_BYTES 65536

struct device {
	const char *setting;
	unsigned int major; /* 0 for the kernel to choose */
	unsigned int minor;
};

static void reply(int fd, const struct fuse_in_header *request, struct iovec first,
		  struct iovec second)
{
	struct fuse_out_header header = { sizeof(header) + first.iov_len + second.iov_len, 0,
					  request->unique };

	if (writev(fd, (struct iovec[]){ { &header, sizeof(header) }, first, second }, 3) < 0)
		exit(2);
}

#define PART(type, ...) ((struct iovec){ &(struct type){ __VA_ARGS__ }, sizeof(struct type) })

static void *serve(void *argument)
{
	const struct device *device = argument;
	struct fuse_in_header *request = malloc(2 * MAX_BYTES);
	struct fuse_ioctl_in *ioctl = (void *)(request + 1);
	int fd = open("/dev/cuse", O_RDWR);

	while (read(fd, request, 2 * MAX_BYTES) > 0) {
		if (request->opcode == CUSE_INIT)
			reply(fd, request,
			      PART(cuse_init_out, FUSE_KERNEL_VERSION, 31, .max_read = MAX_BYTES,
				   MAX_BYTES, device->major, device->minor),
			      (struct iovec){ (char *)device->setting,
					      strlen(device->setting) + 1 });
		else if (request->opcode == FUSE_OPEN)
			reply(fd, request, PART(fuse_open_out, 0), (struct iovec){});
		else if (request->opcode == FUSE_IOCTL)
			reply(fd, request, PART(fuse_ioctl_out, 0),
			      (struct iovec){ ioctl + 1, ioctl->out_size });
		else
			reply(fd, request, (struct iovec){}, (struct iovec){});
	}
	exit(2);
}

int main(void)
{
	static struct device devices[] = { { "DEVNAME=nvidiactl", 195, 255 },
					   { "DEVNAME=nvidia-uvm" },
					   { "DEVNAME=kfd" } };
	pthread_t thread;

	for (size_t i = 0; i < sizeof(devices) / sizeof(*devices); i++)
		pthread_create(&thread, NULL, serve, &devices[i]);
	return pause();
}
