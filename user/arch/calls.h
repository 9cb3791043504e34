/* Finds the calls of a function in raw code, and the constant arguments that each one passes. */
#pragma once

#include "arch/abi.h"
#include "arch/references.h"

enum call_route {
	CALL_DIRECT,	   /* a call or a jump to the address */
	CALL_THROUGH_SLOT, /* one through the pointer at the address, as in a PLT stub */
};

struct call_site {
	uint64_t address;
	size_t callee; /* an index into the addresses that were looked for */
};

typedef vec(struct call_site) call_site_vec;

/* It matches opcodes without decoding, so it is quick, but it can find calls that are none. */
call_site_vec calls_find(const uint8_t *bytes, size_t size_bytes, uint64_t address,
			 const address_vec *callees, enum call_route route);

/* Where the PLT stub can begin whose jump through a slot is at this address. */
address_vec calls_stub_starts(uint64_t jump_address);

struct call_arguments {
	bool is_constant[ARGUMENT_REGISTERS];
	uint64_t values[ARGUMENT_REGISTERS];
};

/* The bytes are the calling function's, from its start up to the call. */
struct call_arguments calls_read_arguments(const uint8_t *bytes, size_t size_bytes);
