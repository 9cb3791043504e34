/* The library's side of the ring. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "library.h"

struct device_ring *ring;

int ring_create(void)
{
	int fd = memfd_create(DEVICE_RING_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	void *memory = MAP_FAILED;

	if (fd < 0)
		return -1;
	/* With the seals, neither side can make the other fault. */
	if (ftruncate(fd, sizeof(*ring)) == 0 &&
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
		memory = mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED) {
		close(fd);
		return -1;
	}
	madvise(memory, sizeof(*ring), MADV_DONTFORK);
	ring = memory;
	ring->pid = getpid();
	return fd;
}

static bool reserve(uint64_t count, uint64_t *position)
{
	*position = atomic_load_explicit(&ring->head, memory_order_relaxed);
	do {
		/* Signed, as the tail may have passed the head that was read. */
		if ((int64_t)(*position + count - ring->tail) > DEVICE_RING_SLOTS) {
			ring->dropped++;
			return false;
		}
	} while (!atomic_compare_exchange_weak(&ring->head, position, *position + count));
	return true;
}

static void fill(uint64_t position, const struct device_slot *from)
{
	struct device_slot *slot = &ring->slots[position % DEVICE_RING_SLOTS];

	slot->type = from->type;
	slot->work = from->work;
	slot->name = from->name;
	__builtin_memcpy(slot->text, from->text, sizeof(slot->text));
	atomic_store_explicit(&slot->turn, position + 1, memory_order_release);
}

void ring_put(const struct device_slot *slot)
{
	uint64_t position;

	if (reserve(1, &position))
		fill(position, slot);
}

bool ring_put_name(uint16_t name, const char *text)
{
	const size_t piece_bytes = sizeof(ring->slots->text);
	size_t length = strnlen(text, DEVICE_NAME_BYTES - 1);
	uint64_t position;

	if (!reserve(length / piece_bytes + 1, &position))
		return false;
	for (size_t done = 0; done <= length; done += piece_bytes) {
		struct device_slot slot = { .type = SLOT_NAME, .name = name, .text = "" };

		memcpy(slot.text, text + done,
		       length - done < piece_bytes ? length - done : piece_bytes);
		fill(position++, &slot);
	}
	return true;
}
