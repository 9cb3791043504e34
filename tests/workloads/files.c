/*
 * I/O of known amounts.
 *   files        a file, a copy of it, TCP and UDP on loopback, and a mapped file that pages in
 *   files many   a byte to each of 40,000 files that are in no directory
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include "workload.h"

#define BLOCK_BYTES 4096
#define BLOCKS 250

static char block[BLOCK_BYTES];

static int checked(long result)
{
	if (result < 0) {
		perror("files");
		exit(2);
	}
	return (int)result;
}

static void use_files(void)
{
	int data = checked(open("data.bin", O_RDWR | O_CREAT | O_TRUNC, 0600));
	int copy = checked(open("copy.bin", O_WRONLY | O_CREAT | O_TRUNC, 0600));

	for (int i = 0; i < BLOCKS; i++)
		checked(write(data, block, sizeof(block)));
	checked(fsync(data));
	for (int i = 0; i < 10; i++)
		checked(pread(data, block, 100, i));
	checked(sendfile(copy, data, &(off_t){ 0 }, 5000));
	checked(-read(copy, block, 1) - 1);
}

static int bound(int type, struct sockaddr_in *address)
{
	int fd = checked(socket(AF_INET, type, 0));

	*address = (struct sockaddr_in){ AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	checked(bind(fd, (void *)address, sizeof(*address)));
	checked(getsockname(fd, (void *)address, &(socklen_t){ sizeof(*address) }));
	return fd;
}

static void use_sockets(void)
{
	struct iovec parts[] = { { block, 30 }, { block, 12 } };
	struct mmsghdr messages[] = { { { .msg_iov = parts, 1 } },
				      { { .msg_iov = parts + 1, 1 } } };
	struct sockaddr_in address;
	int listener = bound(SOCK_STREAM, &address),
	    client = checked(socket(AF_INET, SOCK_STREAM, 0)), datagrams;

	checked(listen(listener, 1));
	checked(connect(client, (void *)&address, sizeof(address)));
	checked(send(client, block, 777, 0));
	checked(recv(checked(accept(listener, NULL, NULL)), block, 777, MSG_WAITALL));
	printf("tcp_port=%u\n", ntohs(address.sin_port));
	datagrams = bound(SOCK_DGRAM, &address);
	checked(connect(datagrams, (void *)&address, sizeof(address)));
	checked(sendmmsg(datagrams, messages, 2, 0));
	printf("udp_port=%u\n", ntohs(address.sin_port));
}

KEEP static void page_in(void)
{
	int fd = checked(open("data.bin", O_RDONLY));
	volatile char *weights = mmap(NULL, BLOCKS * sizeof(block), PROT_READ, MAP_SHARED, fd, 0);
	struct rusage before, after;

	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	madvise((void *)weights, BLOCKS * sizeof(block), MADV_RANDOM);
	getrusage(RUSAGE_SELF, &before);
	for (int i = 0; i < BLOCKS; i++)
		block[0] = weights[i * sizeof(block)];
	getrusage(RUSAGE_SELF, &after);
	printf("faults=%ld\nwaits=%ld\n", after.ru_majflt - before.ru_majflt,
	       after.ru_nvcsw - before.ru_nvcsw);
}

int main(int argc, char **argv)
{
	if (is_mode(argc, argv, "many")) {
		for (int i = 0; i < 40000; i++) {
			int fd = checked(memfd_create("brief", 0));

			checked(write(fd, block, 1));
			close(fd);
		}
		return 0;
	}
	use_files();
	use_sockets();
	page_in();
	return 0;
}
