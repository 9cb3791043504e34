/* Follows a recipe: reads a call's arguments, from memory that can hold anything, into words. */
#pragma once

#include "ops_maps.h"
#include "shared.h"

/* c10::TensorImpl from its count of dimensions on, which is all that moves between versions. */
struct torch_tensor {
	__u64 dimensions;
	__u64 sizes[5]; /* past five, the first points to them */
	__u64 strides[5];
	__u64 storage_offset;
	__u64 elements;
	__u16 type;
	__u8 device;
};

#define TORCH_MAX_TYPE 63
#define TORCH_STORAGE 16
#define TORCH_STORAGE_DATA 16

/* struct ggml_tensor, and how far before its name its sources are. */
#define GGML_SIZES 16
#define GGML_OP 80
#define GGML_SOURCES_BEFORE_NAME 104

/* onnxruntime::OpKernel leads to its Node in two steps of 8 bytes. */
#define ORT_NODE_NAME 8
#define ORT_NODE_TYPE 40

/* nvtxEventAttributes_t */
#define NVTX_MESSAGE_TYPE 32
#define NVTX_MESSAGE 40
#define NVTX_ASCII 1

struct reader {
	__u64 arguments[RECIPE_REGISTERS];
	__u64 sp;
	struct runtime_offsets offsets;
	__u32 operand_flags; /* the recipe's, while its large tensors are to be reported */
	__u64 hash;
	struct node_event event;
};

const volatile __u64 large_elements = 0;

/* There is room behind it for what any one step adds. */
static __always_inline __u64 *reader_end(struct reader *reader)
{
	__u64 count = *(volatile __u64 *)&reader->event.word_count;

	if (count > RECIPE_MAX_WORDS + RECIPE_MAX_STEP_WORDS - RECIPE_TEXT_WORDS)
		return NULL;
	barrier_var(count);
	return &reader->event.words[count];
}

static __always_inline void reader_add(struct reader *reader, __u64 word)
{
	__u64 *end = reader_end(reader);

	if (!end)
		return;
	*end = word;
	reader->event.word_count++;
	reader->hash = mix(reader->hash, word);
}

static __always_inline void send_operand(struct reader *reader, __u64 impl,
					 const struct torch_tensor *tensor)
{
	struct operand_event event = {
		reader->event.head, read_word(read_word(impl + TORCH_STORAGE) + TORCH_STORAGE_DATA),
		tensor->elements, tensor->type, reader->operand_flags & RECIPE_WRITES_FIRST
	};

	event.head.type = EVENT_OPERAND;
	ring_send(&event.head, sizeof(event), RING_FOR_DETAIL);
}

/* The functions that are not static are verified once, and not at each call. */

/* It is taken for a tensor only if its sizes multiply to its count of elements. */
__noinline int reader_add_tensor(struct reader *reader, __u64 impl)
{
	__u64 sizes[TENSOR_MAX_DIMENSIONS] = {}, elements = 1, *end;
	union tensor_word word = {};
	struct torch_tensor tensor;

	if (!reader)
		return 0;
	if (!reader->offsets.torch_dimensions ||
	    bpf_probe_read_user(&tensor, sizeof(tensor),
				(void *)(impl + reader->offsets.torch_dimensions)) ||
	    tensor.dimensions > TENSOR_MAX_DIMENSIONS || tensor.type > TORCH_MAX_TYPE) {
		reader_add(reader, TENSOR_UNREADABLE);
		return 0;
	}
	__builtin_memcpy(sizes, tensor.sizes, sizeof(tensor.sizes));
	if (tensor.dimensions > 5)
		bpf_probe_read_user(sizes, sizeof(sizes), (void *)tensor.sizes[0]);
#pragma unroll
	for (__u64 i = 0; i < TENSOR_MAX_DIMENSIONS; i++)
		elements *= i < tensor.dimensions ? sizes[i] : 1;
	/* The undefined tensor has one size, of 0, and no storage. */
	word.state = elements != tensor.elements && (elements || tensor.elements != 1)
			     ? TENSOR_UNREADABLE
		     : !elements && !read_word(impl + TORCH_STORAGE) ? TENSOR_ABSENT
								     : TENSOR_PRESENT;
	if (word.state == TENSOR_PRESENT) {
		word.dimensions = tensor.dimensions;
		word.type = tensor.type;
		word.device = tensor.device;
	}
	reader_add(reader, word.bits);
	end = reader_end(reader);
	if (!end || word.state != TENSOR_PRESENT)
		return 0;
	reader->event.word_count += tensor.dimensions;
#pragma unroll
	for (__u64 i = 0; i < TENSOR_MAX_DIMENSIONS; i++) {
		if (i >= tensor.dimensions)
			break;
		reader->hash = mix(reader->hash, end[i] = sizes[i]);
	}
	if (reader->operand_flags && elements >= large_elements && !tensor.device)
		send_operand(reader, impl, &tensor);
	reader->operand_flags &= ~RECIPE_WRITES_FIRST;
	return 0;
}

__noinline int reader_add_text(struct reader *reader, __u64 address)
{
	__u64 *end = reader ? reader_end(reader) : NULL;

	if (!end)
		return 0;
	__builtin_memset(end, 0, RECIPE_TEXT_WORDS * sizeof(*end));
	if (bpf_probe_read_user_str(end, RECIPE_TEXT_WORDS * sizeof(*end), (void *)address) < 0)
		reader->hash = mix(reader->hash, end[1] = address);
	reader->event.word_count += RECIPE_TEXT_WORDS;
#pragma unroll
	for (int i = 0; i < RECIPE_TEXT_WORDS; i++) {
		if (!end[i])
			break;
		reader->hash = mix(reader->hash, end[i]);
	}
	return 0;
}

__noinline int reader_add_ggml_tensor(struct reader *reader, __u64 address)
{
	__u64 head[GGML_SIZES / 8 + 4], *end = reader ? reader_end(reader) : NULL;

	if (!end)
		return 0;
	bpf_probe_read_user(head, sizeof(head), (void *)address); /* zeroes it on failure */
	reader->hash = mix(reader->hash, end[0] = (__u32)head[0]);
#pragma unroll
	for (int i = 0; i < 4; i++)
		reader->hash = mix(reader->hash, end[i + 1] = head[GGML_SIZES / 8 + i]);
	reader->event.word_count += 5;
	return 0;
}

static __always_inline void reader_add_ggml_tensors(struct reader *reader, __u64 node)
{
	__u64 name = node + reader->offsets.ggml_name, sources[GGML_READ_TENSORS - 1];

	if (!reader->offsets.ggml_name)
		return;
	reader_add_text(reader, name);
	reader_add_ggml_tensor(reader, node);
	bpf_probe_read_user(sources, sizeof(sources), (void *)(name - GGML_SOURCES_BEFORE_NAME));
	for (int i = 0; i < GGML_READ_TENSORS - 1; i++)
		reader_add_ggml_tensor(reader, sources[i]);
}

static __always_inline void reader_add_tensors(struct reader *reader, __u64 items, __u64 count)
{
	reader_add(reader, count);
	for (__u64 i = 0; i < RECIPE_LIST_ITEMS && i < count; i++)
		reader_add_tensor(reader, read_word(items + i * 8));
}

/* One value can stand for all. */
static __always_inline void reader_add_numbers(struct reader *reader, __u64 items, __u64 count)
{
	for (__u64 i = 0; i < 3; i++)
		reader_add(reader, count ? read_word(items + (i < count ? i * 8 : 0)) : 0);
}

static __always_inline __u64 reader_argument(const struct reader *reader, __u64 index)
{
	barrier_var(index);
	return index < RECIPE_REGISTERS
		       ? reader->arguments[index]
		       : read_word(reader->sp + (index - RECIPE_REGISTERS + 1) * 8);
}

__noinline int reader_take_step(struct reader *reader, __u32 reading, __u32 argument)
{
	__u64 value;

	if (!reader || reader->event.word_count > RECIPE_MAX_WORDS - RECIPE_TEXT_WORDS)
		return 0;
	value = reader_argument(reader, argument);
	switch (reading) {
	case READ_OPTIONAL_TENSOR:
		if (!(__u8)read_word(value + 8)) {
			reader_add(reader, TENSOR_ABSENT);
			break;
		}
		/* falls through */
	case READ_TENSOR:
		reader_add_tensor(reader, read_word(value));
		break;
	case READ_TENSOR_LIST:
		reader_add_tensors(reader, value, reader_argument(reader, argument + 1));
		break;
	case READ_TENSOR_LIST_AT: /* an IListRef, whose third word is 0 if the first two are such a
				     list */
		if ((__u32)read_word(value + 16))
			reader_add(reader, ~0ULL);
		else
			reader_add_tensors(reader, read_word(value), read_word(value + 8));
		break;
	case READ_BOOL:
	case READ_3_BOOLS:
	case READ_INT:
		reader_add(reader, value & (reading == READ_BOOL  ? 0xff
					    : reading == READ_INT ? ~0U
								  : 0xffffff));
		break;
	case READ_INT_AT:
		reader_add(reader, (__u32)read_word(value));
		break;
	case READ_2_WORDS_AT:
		reader_add(reader, read_word(value));
		reader_add(reader, read_word(value + 8));
		break;
	case READ_INT_LIST:
		reader_add_numbers(reader, value, reader_argument(reader, argument + 1));
		break;
	case READ_TEXT:
		reader_add_text(reader, value);
		break;
	case READ_STD_STRING:
		reader_add_text(reader, read_word(value));
		break;
	case READ_NVTX_MESSAGE:
		reader_add_text(reader, (__u32)read_word(value + NVTX_MESSAGE_TYPE) == NVTX_ASCII
						? read_word(value + NVTX_MESSAGE)
						: 0);
		break;
	case READ_CLASS_NAME:
		reader_add(reader, read_word(read_word(read_word(value) - 8) + 8));
		break;
	case READ_GGML_OP:
		reader_add(reader, (__u32)read_word(value + GGML_OP));
		break;
	case READ_GGML_TENSORS:
		reader_add_ggml_tensors(reader, value);
		break;
	case READ_ORT_TYPE:
	case READ_ORT_NAME:
		value = read_word(read_word(value + 8) + 8);
		reader_add_text(reader,
				read_word(value + (reading == READ_ORT_TYPE ? ORT_NODE_TYPE
									    : ORT_NODE_NAME)));
		break;
	default:
		break;
	}
	return 0;
}
