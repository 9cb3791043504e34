/* Fills one large block from a file, and sends a part of another to a socket, in several ways. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "workload.h"

#define BLOCK_BYTES (80 << 20)
#define PIECE_BYTES 4096

/* 100 pieces by read, 3 by one readv, and the 1,000 bytes that a short file has. */
KEEP static char *fill(void)
{
	char *block = malloc(BLOCK_BYTES), elsewhere[PIECE_BYTES];
	int zeros = open("/dev/zero", O_RDONLY), file = open("short", O_RDWR | O_CREAT, 0600);
	struct iovec pieces[] = { { block, PIECE_BYTES },
				  { elsewhere, PIECE_BYTES },
				  { block + BLOCK_BYTES / 2, 2UL * PIECE_BYTES } };

	for (size_t i = 0; i < 100; i++) {
		if (read(zeros, block + i * PIECE_BYTES, PIECE_BYTES) != PIECE_BYTES)
			exit(1);
	}
	if (readv(zeros, pieces, 3) < 0 || ftruncate(file, 1000) ||
	    pread(file, block, BLOCK_BYTES, 0) != 1000)
		exit(1);
	return block;
}

/* 2 pieces by send, and 3 by one sendmsg. */
KEEP static char *send_out(void)
{
	char *block = calloc(1, BLOCK_BYTES);
	struct iovec pieces[] = { { block, PIECE_BYTES }, { block + 7, 2UL * PIECE_BYTES } };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) ||
	    send(ends[0], block + 1, 2UL * PIECE_BYTES, 0) < 0 ||
	    sendmsg(ends[0], &(struct msghdr){ .msg_iov = pieces, .msg_iovlen = 2 }, 0) < 0)
		exit(1);
	return block;
}

int main(void)
{
	free(fill());
	free(send_out());
	return 0;
}
