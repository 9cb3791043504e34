/* The ioctls that CUDA and ROCm make, for tests/doubles/devices.c to answer. */
#include <fcntl.h>
#include <stdint.h>
#include <sys/ioctl.h>

#include "workload.h"

#define MIB (1ULL << 20)
#define CLIENT 0xc1d00001
#define OTHER_CLIENT 0xc1d00002

static int control;

KEEP static void allocate_object(uint32_t client, uint32_t handle, uint32_t class,
				 uint64_t size_bytes, uint32_t status)
{
	uint64_t parameters[16] = { [8] = size_bytes };
	struct {
		uint32_t client, parent, handle, class;
		void *parameters, *rights;
		uint32_t size_bytes, flags, status;
	} request = { client, 1, handle, class, parameters, .status = status };

	ioctl(control, _IOWR('F', 0x2b, request), &request);
}

KEEP static void allocate_from_heap(uint32_t handle, uint64_t size_bytes)
{
	uint32_t request[46] = { CLIENT, 1, 2, [11] = handle, [22] = size_bytes };

	ioctl(control, _IOWR('F', 0x4a, request), request);
}

static void free_object(uint32_t client, uint32_t handle)
{
	uint32_t request[4] = { client, 1, handle };

	ioctl(control, _IOWR('F', 0x29, request), request);
}

KEEP static void allocate_on_kfd(int kfd, uint64_t handle, uint64_t size_bytes)
{
	uint64_t request[5] = { 0, size_bytes, handle, 0, 1ULL << 32 };

	ioctl(kfd, _IOWR('K', 0x16, request), request);
}

int main(void)
{
	int uvm = open("/dev/nvidia-uvm", O_RDWR), kfd = open("/dev/kfd", O_RDWR),
	    null = open("/dev/null", O_RDWR);
	uint32_t request[8] = { CLIENT };

	control = open("/dev/nvidiactl", O_RDWR);
	if (control < 0 || uvm < 0 || kfd < 0)
		return 2;
	allocate_object(CLIENT, 10, 0x40, 64 * MIB, 0);
	allocate_object(CLIENT, 11, 0x3e, 2 * MIB, 0);	    /* the host's */
	allocate_object(CLIENT, 12, 0x50a0, 1024 * MIB, 0); /* address space */
	allocate_object(CLIENT, 13, 0x40, 512 * MIB, 0x51); /* refused */
	allocate_object(OTHER_CLIENT, 10, 0x40, 16 * MIB, 0);
	allocate_from_heap(14, 8 * MIB);
	free_object(CLIENT, 10);
	free_object(OTHER_CLIENT, OTHER_CLIENT);
	for (int i = 0; i < 100; i++)
		ioctl(control, _IOWR('F', 0x2a, request), request);
	ioctl(null, _IOWR('F', 0x2a, request), request); /* the same number, on no GPU */
	ioctl(control, _IOWR('F', 0x99, request), request);
	ioctl(uvm, 73, request);
	allocate_on_kfd(kfd, 77, 4 * MIB);
	allocate_on_kfd(kfd, 78, MIB);
	ioctl(kfd, _IOW('K', 0x17, uint64_t), &(uint64_t){ 77 });
	return 0;
}
