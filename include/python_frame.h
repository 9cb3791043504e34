/* What the fields of CPython's frames mean, for the walkers in the kernel and in the recorder. */
#pragma once

#include "python.h"

/* 3.14 tags the pointer. */
static inline __u64 python_frame_code(__u64 field)
{
	return field & ~3ULL;
}

/*
 * 3.9 counts bytes and 3.10 two-byte instructions, so the unit is minor - 8 bytes. Later versions
 * keep a pointer.
 */
static inline __s32 python_frame_offset_bytes(const struct python_layout *layout, __u64 instruction,
					      __u64 code)
{
	__u64 minor = layout->minor_version;

	return (__s32)(minor <= 10 ? instruction * (minor - 8)
				   : instruction - code - layout->code.bytecode);
}

static inline __u32 python_frame_is_entry(const struct python_layout *layout, __u8 marker)
{
	return layout->minor_version <= 10 ||
	       marker >= (layout->minor_version == 11 ? 1 : PYTHON_FIRST_SHIM_OWNER);
}

/* From 3.12, an entry frame is only a marker. */
static inline int python_frame_has_code(const struct python_layout *layout, __u32 is_entry)
{
	return layout->minor_version <= 11 || !is_entry;
}
