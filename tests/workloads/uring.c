/*
 * Waits through io_uring and Linux AIO, each kind in a function of its own. A helper thread feeds
 * the sockets and pipes slowly, so those functions wait for about 100 ms each.
 */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "workload.h"

#define ENTRIES 8
#define TURNS 4
#define TURN_MS 25
#define DISK_TURNS 40
#define DISK_BYTES (4 << 20)

enum registered {
	REGISTERED_PIPE,
	REGISTERED_DISK
};

static struct io_uring_params layout;
static char *queues, *block;
static struct io_uring_sqe *entries;
static int ring, registered_ring, socket_ends[2], idle_ends[2], pipe_ends[2], disk;
static unsigned int unsubmitted, enter_flags;
static char byte;

static void check(int is_fine)
{
	if (!is_fine) {
		perror("uring");
		exit(2);
	}
}

static unsigned int *word_at(unsigned int offset)
{
	return (unsigned int *)(queues + offset);
}

static void queue(struct io_uring_sqe entry)
{
	unsigned int tail = *word_at(layout.sq_off.tail), index = tail % ENTRIES;

	entries[index] = entry;
	word_at(layout.sq_off.array)[index] = index;
	__atomic_store_n(word_at(layout.sq_off.tail), tail + 1, __ATOMIC_RELEASE);
	unsubmitted++;
}

static void queue_transfer(int opcode, int fd, void *buffer, unsigned int size_bytes, int flags)
{
	queue((struct io_uring_sqe){ .opcode = opcode,
				     .flags = flags,
				     .fd = fd,
				     .addr = (unsigned long)buffer,
				     .len = size_bytes });
}

/* Submits what is queued, and waits for this many completions. */
INLINE void complete(unsigned int count)
{
	unsigned int *head = word_at(layout.cq_off.head);

	do {
		check(syscall(SYS_io_uring_enter, enter_flags ? registered_ring : ring, unsubmitted,
			      count, IORING_ENTER_GETEVENTS | enter_flags, NULL, 0) >= 0);
		unsubmitted = 0;
	} while (__atomic_load_n(word_at(layout.cq_off.tail), __ATOMIC_ACQUIRE) - *head < count);
	__atomic_store_n(head, *head + count, __ATOMIC_RELEASE);
}

static void *feed(void *fd)
{
	for (int i = 0; i < TURNS; i++) {
		usleep(TURN_MS * 1000);
		check(write(*(int *)fd, "x", 1) == 1);
	}
	return NULL;
}

KEEP static void for_socket(void)
{
	for (int i = 0; i < TURNS; i++) {
		queue_transfer(IORING_OP_RECV, socket_ends[0], &byte, 1, 0);
		complete(1);
	}
}

KEEP static void for_pipe(void)
{
	for (int i = 0; i < TURNS; i++) {
		queue_transfer(IORING_OP_READ, pipe_ends[0], &byte, 1, 0);
		complete(1);
	}
}

KEEP static void for_registered_pipe(void)
{
	enter_flags = IORING_ENTER_REGISTERED_RING;
	for (int i = 0; i < TURNS; i++) {
		queue_transfer(IORING_OP_READ, REGISTERED_PIPE, &byte, 1, IOSQE_FIXED_FILE);
		complete(1);
	}
	enter_flags = 0;
}

KEEP static void for_timeout(void)
{
	struct __kernel_timespec time = { .tv_nsec = TURN_MS * 1000000L };

	for (int i = 0; i < TURNS; i++) {
		queue_transfer(IORING_OP_TIMEOUT, -1, &time, 1, 0);
		complete(1);
	}
}

/* The read is submitted at once, and cannot begin until the socket has something. */
KEEP static void for_socket_then_file(void)
{
	for (int i = 0; i < TURNS; i++) {
		queue_transfer(IORING_OP_RECV, socket_ends[0], &byte, 1, IOSQE_IO_LINK);
		queue_transfer(IORING_OP_READ, disk, block, 0, 0);
		complete(2);
	}
}

KEEP static void for_aio_poll(void)
{
	struct iocb request = { .aio_lio_opcode = IOCB_CMD_POLL,
				.aio_fildes = socket_ends[0],
				.aio_buf = POLLIN };
	aio_context_t context = 0;
	struct io_event event;

	check(syscall(SYS_io_setup, 1, &context) == 0);
	for (int i = 0; i < TURNS; i++)
		check(syscall(SYS_io_submit, context, 1, &(struct iocb *){ &request }) == 1 &&
		      syscall(SYS_io_getevents, context, 1, 1, &event, NULL) == 1 &&
		      read(socket_ends[0], &byte, 1) == 1);
}

KEEP static void for_disk(void)
{
	for (int i = 0; i < DISK_TURNS; i++) {
		queue_transfer(IORING_OP_READ, disk, block, DISK_BYTES, 0);
		complete(1);
	}
}

/* As in a server, whose ring always holds a request for the next client. */
KEEP static void for_disk_beside_socket(void)
{
	queue_transfer(IORING_OP_RECV, idle_ends[0], &byte, 1, 0);
	for (int i = 0; i < DISK_TURNS; i++) {
		queue_transfer(IORING_OP_READ, REGISTERED_DISK, block, DISK_BYTES,
			       IOSQE_FIXED_FILE);
		complete(1);
	}
}

static void while_fed(void (*waiter)(void), int *fd)
{
	pthread_t thread;

	pthread_create(&thread, NULL, feed, fd);
	waiter();
	pthread_join(thread, NULL);
}

static void open_files(void)
{
	check(!pipe(pipe_ends) && !socketpair(AF_UNIX, SOCK_STREAM, 0, socket_ends) &&
	      !socketpair(AF_UNIX, SOCK_STREAM, 0, idle_ends));
	block = aligned_alloc(4096, DISK_BYTES);
	memset(block, 1, DISK_BYTES);
	disk = open("uring.tmp", O_RDWR | O_CREAT, 0600);
	check(write(disk, block, DISK_BYTES) == DISK_BYTES && fsync(disk) == 0);
	if (fcntl(disk, F_SETFL, O_DIRECT) != 0)
		puts("no direct I/O");
}

static void map_ring(void)
{
	int files[] = { [REGISTERED_PIPE] = pipe_ends[0], [REGISTERED_DISK] = disk };
	struct io_uring_rsrc_update slot = { .offset = -1, .data = ring };

	queues = mmap(NULL, layout.sq_off.array + ENTRIES * sizeof(unsigned int),
		      PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	entries = mmap(NULL, ENTRIES * sizeof(*entries), PROT_READ | PROT_WRITE, MAP_SHARED, ring,
		       IORING_OFF_SQES);
	check(queues != MAP_FAILED && entries != MAP_FAILED &&
	      syscall(SYS_io_uring_register, ring, IORING_REGISTER_FILES, files, 2) == 0 &&
	      syscall(SYS_io_uring_register, ring, IORING_REGISTER_RING_FDS, &slot, 1) == 1);
	registered_ring = (int)slot.offset;
}

int main(void)
{
	ring = (int)syscall(SYS_io_uring_setup, ENTRIES, &layout);
	if (ring < 0) {
		puts("no io_uring");
		return 0;
	}
	open_files();
	map_ring();
	for_disk();
	while_fed(for_socket, &socket_ends[1]);
	while_fed(for_pipe, &pipe_ends[1]);
	while_fed(for_registered_pipe, &pipe_ends[1]);
	while_fed(for_socket_then_file, &socket_ends[1]);
	while_fed(for_aio_poll, &socket_ends[1]);
	for_timeout();
	for_disk_beside_socket();
	return 0;
}
