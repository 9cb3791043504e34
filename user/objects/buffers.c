#include "objects/buffers.h"

/* PyArrayObject, which is the same in NumPy 1 and 2. */
#define NDARRAY_DATA 16
#define NDARRAY_RANK 24
#define NDARRAY_SHAPE 32
#define NDARRAY_STRIDES 40
#define NDARRAY_BASE 48
#define NDARRAY_DTYPE 56
#define NDARRAY_FLAGS 64
#define NDARRAY_OWNS_DATA 4
#define DTYPE_CODE 25
#define MAX_RANK 64

/* StorageImpl, after its counts of references. */
#define STORAGE_DATA 0
#define STORAGE_CONTEXT 16
#define STORAGE_DEVICE 24
#define STORAGE_SIZE 32
#define DEVICE_CPU 0
/* About what the C++ objects take, which is most of a scalar. */
#define TENSOR_IMPL_BYTES 208
#define STORAGE_IMPL_BYTES 112
#define TENSOR_ALIGNMENT 64
#define MAX_WEAK_REFERENCES 4096

/* An array that owns its data has no gaps in it, so its outermost axis spans it all. */
static uint64_t span_bytes(struct object_walk *walk, uint64_t array, uint32_t rank)
{
	uint64_t shape = walk_field(walk, array, NDARRAY_SHAPE), bytes = 0;
	uint64_t strides = walk_field(walk, array, NDARRAY_STRIDES);

	for (uint64_t axis = 0; axis < rank; axis++) {
		uint64_t length = walk_word(walk, shape + axis * WORD);

		if (!length)
			return 0;
		if (length > 1 || rank == 1)
			bytes = MAX(bytes, length * walk_word(walk, strides + axis * WORD));
	}
	return bytes;
}

uint64_t buffers_follow_ndarray(struct object_walk *walk, uint64_t array, struct name *name)
{
	uint32_t rank = MIN((uint32_t)walk_field(walk, array, NDARRAY_RANK), MAX_RANK);
	bool owns_data = (uint32_t)walk_field(walk, array, NDARRAY_FLAGS) & NDARRAY_OWNS_DATA;
	uint64_t bytes = owns_data ? span_bytes(walk, array, rank) : 0;

	object_walk_add_slots(
		walk,
		(struct slots){ object_place(&walk->reader, array, NDARRAY_BASE), 1, WORD, name });
	if (peek_byte(&walk->reader.peek,
		      object_place(&walk->reader, walk_field(walk, array, NDARRAY_DTYPE),
				   DTYPE_CODE)) == 'O')
		object_walk_add_slots(walk, (struct slots){ walk_field(walk, array, NDARRAY_DATA),
							    bytes / WORD, WORD, name });
	return block_bytes(bytes) + 2 * WORD * rank;
}

/* Before some version, a flag comes first. */
uint64_t buffers_tensor_impl(struct object_reader *reader, uint64_t tensor)
{
	uint64_t first = object_field(reader, tensor, 2 * WORD);

	return first <= 1 ? object_field(reader, tensor, 3 * WORD) : first;
}

static bool is_in_shared_memory(const struct object_walk *walk, uint64_t address)
{
	size_t index = vec_count_until(&walk->shared_memory, end, address);

	return index < walk->shared_memory.count &&
	       walk->shared_memory.items[index].start <= address;
}

/* In older versions of PyTorch, the count of weak references has a word of its own. */
uint64_t buffers_follow_tensor(struct object_walk *walk, uint64_t tensor)
{
	uint64_t impl = buffers_tensor_impl(&walk->reader, tensor);
	uint64_t third = walk_word(walk, impl + 2 * WORD);
	uint64_t header_bytes = third && third < MAX_WEAK_REFERENCES ? 3 * WORD : 2 * WORD;
	uint64_t storage = walk_word(walk, impl + header_bytes), fields = storage + header_bytes;
	uint64_t data = walk_word(walk, fields + STORAGE_DATA);

	if (!data || !object_walk_claim(walk, storage))
		return TENSOR_IMPL_BYTES;
	/* With another context, the data is an array's or a file's, unless it is shared memory. */
	if ((data != walk_word(walk, fields + STORAGE_CONTEXT) &&
	     !is_in_shared_memory(walk, data)) ||
	    peek_byte(&walk->reader.peek, fields + STORAGE_DEVICE) != DEVICE_CPU)
		return TENSOR_IMPL_BYTES + STORAGE_IMPL_BYTES;
	return TENSOR_IMPL_BYTES + STORAGE_IMPL_BYTES +
	       roundup(walk_word(walk, fields + STORAGE_SIZE), TENSOR_ALIGNMENT);
}
