/* Which memory a thread was working on when it was interrupted. */
#pragma once

#include <linux/types.h>
#include <stddef.h>
#include <stdint.h>

#define ACCESS_REACH_BYTES 256

/*
 * The address that the instruction at offset uses. If it uses none, this is the next address that
 * its loop uses, since an interrupt tends to come just after a slow load. Returns 0 if there is
 * none but on the stack. regs are by DWARF number.
 */
uint64_t access_find_address(const uint8_t *code, size_t size_bytes, size_t offset,
			     const __u64 *regs);
