/* Follows a recipe: reads a call's arguments, from memory that can hold anything, into words. */
#pragma once

#include "ops_maps.h"
#include "shared.h"

#define TORCH_INLINE_DIMENSIONS 5

/* c10::TensorImpl from its count of dimensions to its end. Versions differ in what comes before. */
struct torch_tensor_impl {
	__u64 dimensions;
	/* With more dimensions than fit here, sizes[0] points to all sizes and strides. */
	__u64 sizes[TORCH_INLINE_DIMENSIONS];
	__u64 strides[TORCH_INLINE_DIMENSIONS];
	__u64 storage_offset;
	__u64 elements;
	__u16 type;
	__u8 device[3]; /* an optional of its type and its index */
	__u8 flags[3];
	__u64 dispatch_keys;
};

/* What at::SparseTensorImpl and at::SparseCsrTensorImpl add to that. */
union torch_sparse_tensor {
	struct {
		__u64 sparse_dimensions, dense_dimensions, indices, values;
	} coordinate;
	struct {
		__u64 compressed_indices, plain_indices, values;
	} compressed;
};

/* c10's OperatorEntry, which begins with its name, and the arguments in its schema. */
#define BOXED_ARGUMENTS 128
#define BOXED_ARGUMENT_BYTES 112
#define BOXED_ARGUMENT_IS_OUT 105
#define BOXED_MAX_ARGUMENTS 16
#define BOXED_VALUE_BYTES 16 /* a payload and a tag */
#define BOXED_TAG_TENSOR 1

#define STORAGE_TO_AUTOGRAD 8 /* in a TensorImpl, to the pointer to its AutogradMeta */
#define TORCH_MAX_TYPE 63
/* In flags[1], the high bit of its SizesStridesPolicy: its class or Python gives its sizes. */
#define TORCH_HAS_CUSTOM_SIZES 0x08

/* LLVM's std::string has a flag in its lowest bit, and then its text, or else a pointer to that. */
#define LIBCXX_SHORT_TEXT 1
#define LIBCXX_LONG_TEXT 16

struct reader {
	__u64 arguments[ARGUMENT_REGISTERS];
	__u64 sp;
	struct recipe_offsets offsets;
	__u32 operand_flags; /* the recipe's, while its large tensors are to be reported */
	__u32 skips_step;    /* a READ_NEXT_IF_INT_AT has just failed */
	__u64 hash;
	__u64 name_words;
	struct recipe_step step; /* that is being taken */
	__u64 fields[RECIPE_FIELD_WORDS];
	/* Copies from the tensor that is being read, which are too large for the BPF stack. */
	struct torch_tensor_impl tensor;
	__u64 sizes[TENSOR_MAX_DIMENSIONS];
	__u64 strides[TENSOR_MAX_DIMENSIONS];
	__u64 last_tensor; /* the address of the call's previous tensor, or 0 */
	__u64 last_data;   /* and that of its storage's data; 0 if the last step found none */
	__u64 weights;	   /* the call's, from reader_identify_weights() */
	struct node_event event;
};

const volatile __u64 large_elements = 0;

/* Where the next word goes, with room for a text behind it; or NULL if the event is full. */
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

static __always_inline __u64 class_name_of(__u64 object)
{
	return read_word(read_word(read_word(object) - 8) + 8);
}

static __always_inline __u8 device_of(const struct reader *reader)
{
	__u8 first = reader->tensor.device[0], second = reader->tensor.device[1];

	return reader->offsets.of[OFFSET_FLAG_IS_FIRST] ? second : first;
}

static __always_inline void send_operand(struct reader *reader, __u64 data, __u64 elements)
{
	struct operand_event event = {
		.head = reader->event.head,
		.address = data,
		.elements = elements,
		.function = reader->event.function,
		.type = reader->tensor.type,
		.is_written = reader->operand_flags & RECIPE_WRITES_FIRST,
	};

	event.head.type = EVENT_OPERAND;
	ring_send(&event.head, sizeof(event), RING_FOR_DETAIL);
}

/* Returns 1 + the entries that the tensor stores, or 0 if it is not laid out as a sparse one. */
static __always_inline __u64 sparse_entries(const struct reader *reader, __u64 impl)
{
	union torch_sparse_tensor sparse;
	__u64 values;

	bpf_probe_read_user(&sparse, sizeof(sparse),
			    (void *)(impl + reader->offsets.of[OFFSET_TENSOR_DIMENSIONS] +
				     sizeof(struct torch_tensor_impl)));
	values = sparse.coordinate.sparse_dimensions <= TENSOR_MAX_DIMENSIONS
			 ? sparse.coordinate.values
			 : sparse.compressed.values;
	values += reader->offsets.of[OFFSET_TENSOR_DIMENSIONS];
	if ((__u16)read_word(values + __builtin_offsetof(struct torch_tensor_impl, type)) !=
	    reader->tensor.type)
		return 0;
	return 1 + read_word(values + __builtin_offsetof(struct torch_tensor_impl, elements));
}

/* The functions that are not static are verified once, and not at each call. */

/* The memory is taken for a tensor only if its sizes multiply to its count of elements. */
__noinline int reader_load_tensor(struct reader *reader, __u64 impl)
{
	struct torch_tensor_impl *tensor;
	__u64 elements = 1;

	if (!reader || !reader->offsets.of[OFFSET_TENSOR_DIMENSIONS])
		return false;
	tensor = &reader->tensor;
	if (bpf_probe_read_user(tensor, sizeof(*tensor),
				(void *)(impl + reader->offsets.of[OFFSET_TENSOR_DIMENSIONS])) ||
	    tensor->dimensions > TENSOR_MAX_DIMENSIONS || tensor->type > TORCH_MAX_TYPE)
		return false;
	__builtin_memcpy(reader->sizes, tensor->sizes, sizeof(tensor->sizes));
	__builtin_memcpy(reader->strides, tensor->strides, sizeof(tensor->strides));
	if (tensor->dimensions > TORCH_INLINE_DIMENSIONS) {
		bpf_probe_read_user(reader->sizes, sizeof(reader->sizes), (void *)tensor->sizes[0]);
		bpf_probe_read_user(reader->strides, sizeof(reader->strides),
				    (void *)(tensor->sizes[0] + tensor->dimensions * 8));
	}
#pragma unroll
	for (__u64 i = 0; i < TENSOR_MAX_DIMENSIONS; i++) {
		if (i >= tensor->dimensions)
			break;
		elements *= reader->sizes[i];
	}
	/* A tensor whose sizes were never set has a size of 0, and may have a count of 1. */
	if (!elements && tensor->elements == 1)
		tensor->elements = 0;
	return elements == tensor->elements;
}

/* An expanded dimension has a stride of 0, and windows that overlap fit in a shorter span. */
__noinline __u64 reader_count_stored(struct reader *reader)
{
	__u64 elements = 1, span = 1;

	if (!reader)
		return 0;
#pragma unroll
	for (__u64 i = 0; i < TENSOR_MAX_DIMENSIONS; i++) {
		if (i >= reader->tensor.dimensions)
			break;
		if (reader->strides[i])
			elements *= reader->sizes[i];
		span += (reader->sizes[i] - 1) * reader->strides[i];
	}
	return elements < span ? elements : span;
}

__noinline int reader_add_sizes(struct reader *reader, __u32 state)
{
	union tensor_word word = { .bits = 0 };
	__u64 *end;

	if (!reader)
		return 0;
	word.state = state;
	word.dimensions = reader->tensor.dimensions;
	word.type = reader->tensor.type;
	word.device = device_of(reader);
	reader_add(reader, word.bits);
	end = reader_end(reader);
	if (!end)
		return 0;
	reader->event.word_count += word.dimensions;
#pragma unroll
	for (__u64 i = 0; i < TENSOR_MAX_DIMENSIONS; i++) {
		if (i >= word.dimensions)
			break;
		reader->hash = mix(reader->hash, end[i] = reader->sizes[i]);
	}
	return 0;
}

static __always_inline void reader_add_dense_tensor(struct reader *reader, __u64 impl, __u64 data)
{
	__u64 stored = impl == reader->last_tensor ? 0 : reader_count_stored(reader);
	bool overlaps = stored != reader->tensor.elements;

	reader_add_sizes(reader, overlaps ? TENSOR_OVERLAPPING : TENSOR_DENSE);
	if (overlaps)
		reader_add(reader, stored);
	if (reader->operand_flags && stored >= large_elements && !device_of(reader))
		send_operand(reader, data, stored);
}

__noinline int reader_add_tensor(struct reader *reader, __u64 impl)
{
	__u64 storage, data;

	if (!reader)
		return 0;
	if (!reader_load_tensor(reader, impl)) {
		reader_add(reader, TENSOR_UNREADABLE);
		return 0;
	}
	/* A tensor's storage, and a storage's data, both come right after the reference counts. */
	storage = read_word(impl + reader->offsets.of[OFFSET_TENSOR_STORAGE]);
	data = storage ? read_word(storage + reader->offsets.of[OFFSET_TENSOR_STORAGE]) : 0;
	if (data && reader->tensor.elements) {
		reader->last_data = data;
		reader_add_dense_tensor(reader, impl, data);
	} else if (!storage && !reader->tensor.elements) {
		reader_add(reader, TENSOR_ABSENT); /* the undefined tensor */
	} else if (!reader->tensor.elements && reader->tensor.flags[1] & TORCH_HAS_CUSTOM_SIZES) {
		reader_add(reader, TENSOR_SIZELESS);
	} else {
		reader_add_sizes(reader, TENSOR_OPAQUE);
		reader_add(reader, class_name_of(impl));
		reader_add(reader, storage ? 0 : sparse_entries(reader, impl));
	}
	reader->last_tensor = impl;
	reader->operand_flags &= ~RECIPE_WRITES_FIRST;
	return 0;
}

/*
 * A hash of the tensor that was just read, which is the same each time that the same weights are
 * used, or 0. A parameter is known by its address, as training changes its values. Any other tensor
 * may be a result in recycled memory, so its first values must be the same too.
 */
__noinline __u64 reader_identify_weights(struct reader *reader, bool may_be_result)
{
	__u64 hash, autograd_meta;

	if (!reader || !reader->last_data)
		return 0;
	hash = mix(mix(mix(0, reader->last_data), reader->tensor.storage_offset),
		   reader->tensor.elements);
	autograd_meta = reader->last_tensor + reader->offsets.of[OFFSET_TENSOR_STORAGE] +
			STORAGE_TO_AUTOGRAD;
	if (!may_be_result && read_word(autograd_meta))
		return hash;
	if (device_of(reader) || (may_be_result && reader->tensor.dimensions != 2))
		return 0;
	return mix(hash, read_word(reader->last_data));
}

static __always_inline void reader_add_optional_tensor(struct reader *reader, __u64 optional)
{
	__u64 flag_offset = reader->offsets.of[OFFSET_FLAG_IS_FIRST] ? 0 : 8;

	if ((__u8)read_word(optional + flag_offset))
		reader_add_tensor(reader, read_word(optional + 8 - flag_offset));
	else
		reader_add(reader, TENSOR_ABSENT);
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

__noinline int reader_add_field(struct reader *reader, __u64 word, __u64 halves)
{
	if (reader && halves)
		reader_add(reader, word & ((halves & 1) | (halves >> 1) << 32) * 0xffffffff);
	return 0;
}

static __always_inline void reader_add_fields(struct reader *reader, __u64 address, __u32 halves)
{
	/* It zeroes them on failure, so a small object at the end of a mapping is read again. */
	if (bpf_probe_read_user(reader->fields, sizeof(reader->fields), (void *)address))
		bpf_probe_read_user(reader->fields, -address % sizeof(reader->fields),
				    (void *)address);
#pragma unroll
	for (int i = 0; i < RECIPE_FIELD_WORDS; i++)
		reader_add_field(reader, reader->fields[i], halves >> 2 * i & 3);
}

static __always_inline void reader_add_tensors(struct reader *reader, __u64 items, __u64 count)
{
	reader_add(reader, count);
	for (__u64 i = 0; i < RECIPE_LIST_ITEMS && i < count; i++)
		reader_add_tensor(reader, read_word(items + i * 8));
}

/* TorchScript has other values below a call's arguments, so its schema must say how many there are.
 */
__noinline int reader_add_boxed_tensors(struct reader *reader, __u64 handle, __u64 stack)
{
	__u64 entry = read_word(handle), end = read_word(entry + BOXED_ARGUMENTS + 8);
	__u64 schema_bytes = end - read_word(entry + BOXED_ARGUMENTS), top = read_word(stack + 8);
	__u64 count = schema_bytes / BOXED_ARGUMENT_BYTES, first = top - count * BOXED_VALUE_BYTES;

	if (!reader)
		return 0;
	if (schema_bytes % BOXED_ARGUMENT_BYTES || !end || count > BOXED_MAX_ARGUMENTS ||
	    first < read_word(stack)) {
		reader_add(reader, TENSOR_UNREADABLE);
		return 0;
	}
	if ((__u8)read_word(end - BOXED_ARGUMENT_BYTES + BOXED_ARGUMENT_IS_OUT))
		top -= BOXED_VALUE_BYTES;
	for (__u64 i = 0; i < BOXED_MAX_ARGUMENTS; i++) {
		__u64 value = first + i * BOXED_VALUE_BYTES;

		if (value >= top || reader->event.word_count > RECIPE_MAX_WORDS)
			break;
		if ((__u32)read_word(value + 8) == BOXED_TAG_TENSOR)
			reader_add_tensor(reader, read_word(value));
	}
	return 0;
}

static __always_inline bool reader_is_untimed(const struct reader *reader,
					      const struct recipe *recipe)
{
	return recipe->untimed.words[0] && reader->event.words[0] == recipe->untimed.words[0] &&
	       reader->event.words[1] == recipe->untimed.words[1];
}

/* Adds three numbers. A shorter list is filled up with its first, as PyTorch does. */
static __always_inline void reader_add_numbers(struct reader *reader, __u64 items, __u64 count)
{
	for (__u64 i = 0; i < 3; i++)
		reader_add(reader, count ? read_word(items + (i < count ? i * 8 : 0)) : 0);
}

static __always_inline __u64 reader_argument(const struct reader *reader, __u64 index)
{
	barrier_var(index);
	return index < ARGUMENT_REGISTERS
		       ? reader->arguments[index]
		       : read_word(frame_caller_sp(reader->sp) + (index - ARGUMENT_REGISTERS) * 8);
}

__noinline __u64 reader_follow_path(struct reader *reader, __u64 value)
{
	if (!reader)
		return 0;
	value += reader->step.offsets[0];
#pragma unroll
	for (int i = 0; i < RECIPE_MAX_LOADS; i++) {
		if (i >= reader->step.loads)
			break;
		value = read_word(value) + reader->step.offsets[i + 1];
	}
	return value;
}

__noinline int reader_take_step(struct reader *reader)
{
	__u64 value, kind, argument, learnt;

	if (!reader || reader->event.word_count > RECIPE_MAX_WORDS - RECIPE_TEXT_WORDS)
		return 0;
	kind = reader->step.kind;
	argument = reader->step.argument;
	value = reader_argument(reader, argument);
	learnt = reader->step.learnt - 1ULL;
	barrier_var(learnt);
	if (learnt < RECIPE_OFFSETS) {
		if (!reader->offsets.of[learnt])
			return 0;
		value += reader->offsets.of[learnt];
	}
	value = reader->skips_step ? 0 : reader_follow_path(reader, value);
	reader->skips_step = false;
	switch (kind) {
	case READ_OPTIONAL_TENSOR:
		reader_add_optional_tensor(reader, value);
		break;
	case READ_TENSOR:
		reader_add_tensor(reader, read_word(value));
		break;
	case READ_TENSOR_LIST:
		reader_add_tensors(reader, value, reader_argument(reader, argument + 1));
		break;
	case READ_TENSOR_LIST_AT:
		/* An IListRef's third word is 0 if its first two are a pointer and a count. */
		if ((__u32)read_word(value + 16))
			reader_add(reader, ~0ULL);
		else
			reader_add_tensors(reader, read_word(value), read_word(value + 8));
		break;
	case READ_BOOL:
	case READ_3_BOOLS:
	case READ_INT:
		reader_add(reader, value & (kind == READ_BOOL  ? 0xff
					    : kind == READ_INT ? ~0U
							       : 0xffffff));
		break;
	case READ_INT_AT:
		reader_add(reader, (__u32)read_word(value));
		break;
	case READ_WORD:
		reader_add(reader, value);
		break;
	case READ_FIELDS_AT:
		reader_add_fields(reader, value, reader->step.number);
		break;
	case READ_INT_LIST:
		reader_add_numbers(reader, value, reader_argument(reader, argument + 1));
		break;
	case READ_TEXT:
		reader_add_text(reader, value);
		break;
	case READ_LIBCXX_STRING:
		reader_add_text(reader, read_word(value) & 1 ? read_word(value + LIBCXX_LONG_TEXT)
							     : value + LIBCXX_SHORT_TEXT);
		break;
	case READ_NEXT_IF_INT_AT:
		reader->skips_step = (__u32)read_word(value) != reader->step.number;
		break;
	case READ_BOXED_TENSORS:
		reader_add_boxed_tensors(reader, value, reader_argument(reader, argument + 1));
		break;
	default:
		break;
	}
	return 0;
}

/* The rest of a step, once the event has its words. */
__noinline int reader_end_step(struct reader *reader, __u32 flags, bool has_weights)
{
	if (!reader)
		return 0;
	if (has_weights)
		reader->weights = reader_identify_weights(reader, flags & RECIPE_MAY_LACK_WEIGHTS);
	if (flags & RECIPE_NAMES_ITSELF && !reader->name_words) {
		reader->event.name_key = reader->hash;
		reader->name_words = reader->event.word_count;
	}
	reader->last_data = 0;
	return 0;
}

static __always_inline void reader_follow(struct reader *reader, const struct recipe *recipe)
{
	struct node_event *event = &reader->event;

	event->word_count = reader->name_words = reader->skips_step = 0;
	reader->last_tensor = reader->last_data = reader->weights = 0;
	event->name_key = reader->hash = mix(mix(event->head.target.process, 0), event->function);
	for (int i = 0; i < RECIPE_MAX_STEPS && recipe->steps[i].kind; i++) {
		reader->step = recipe->steps[i];
		reader_take_step(reader);
		reader_end_step(reader, recipe->flags, i + 1 == recipe->weights_step);
	}
}
