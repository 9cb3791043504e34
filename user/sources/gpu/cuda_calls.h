/* The entry points of CUDA, cuBLAS and NCCL that are probed, and what their arguments mean. */
#pragma once

#include "arch/placement.h"
#include "gpu_events.h"
#include "stacks/elf/symbols.h"

enum cuda_role {
	ROLE_LAUNCH,
	ROLE_COPY,
	ROLE_SYNC,
	ROLE_BEGIN_CAPTURE,
	ROLE_END_CAPTURE,
	ROLE_RECORD_EVENT,
	ROLE_WAIT_EVENT,
	ROLE_ALLOCATE,
	ROLE_PIN,
	ROLE_FREE,
	ROLE_RESET,	      /* of a device's own context */
	ROLE_DESTROY_CONTEXT, /* one of any number */
	ROLE_CREATE,	      /* physical memory, like the next four */
	ROLE_RELEASE,
	ROLE_MAP,
	ROLE_UNMAP,
	ROLE_RETAIN,
	ROLE_NAME,  /* it gives a kernel's handle a name */
	ROLE_ALIAS, /* it gives a kernel another handle */
	ROLE_GEMM,
	ROLE_GEMV,
	ROLE_LAYOUT,
	ROLE_LAYOUT_ATTRIBUTE,
	ROLE_FORGET_LAYOUT,
	ROLE_MATMUL, /* whose sizes are in layouts */
	ROLE_COLLECTIVE,
};

/* Where a value is: an argument from 1 to 6, or one of these. 0 is nowhere. */
enum {
	OUT = CUDA_ARGUMENTS + 1,
	EXTRA,
	NEXT_EXTRA,
};

/* Each member from `subject` to `stream` says where that value is. */
struct cuda_entry {
	const char *name;
	enum cuda_role role;
	uint8_t subject; /* the kernel, block, handle, event or layout */
	uint8_t size;	 /* bytes, a count or rows; or a kernel's name or other handle */
	uint8_t factor;	 /* multiplies the size; or a batch count, columns, or an NCCL type */
	uint8_t kind;	 /* a copy's cudaMemcpyKind, a layout's attribute, or where memory is */
	uint8_t address; /* at which physical memory is mapped */
	uint8_t stream;
	uint8_t extra; /* this and the next are as in union cuda_cookie */
	uint8_t extra_word;
	uint8_t unit_bytes; /* of a size that counts wider items than bytes */
	const char *direction;
};

struct cuda_function {
	struct symbol symbol;
	union cuda_cookie cookie;
};

typedef vec(struct cuda_function) cuda_function_vec;

static inline bool cuda_is_driver(const struct image *image)
{
	return starts_with(image->name, "libcuda.so");
}

/* Quick for an image that has nothing to do with CUDA. */
cuda_function_vec cuda_find_functions(const struct image *image);
struct site_needs cuda_site_needs(const struct cuda_function *function);
const struct cuda_entry *cuda_entry_at(uint64_t index);
uint64_t cuda_value(const struct cuda_arguments *arguments, uint8_t place);

const char *cuda_direction(const struct cuda_entry *entry, const struct cuda_arguments *arguments);
/* 0 if the type is unknown. */
uint64_t nccl_type_bytes(uint32_t type);
