/* What the fields of CPython's frames mean, for the walkers in the kernel and in the recorder. */
#pragma once

#include "python.h"

/* From 3.14, a frame tags its pointers to its code and to its locals. */
static inline __u64 python_frame_reference(__u64 field)
{
	return field & ~3ULL;
}

/*
 * 3.9 counts bytes and 3.10 two-byte instructions, so the unit is minor - 8 bytes. Later versions
 * keep a pointer into the bytecode.
 */
static inline __s32 python_frame_offset_bytes(const struct python_layout *layout, __u64 instruction,
					      __u64 bytecode)
{
	__u64 minor = layout->minor_version;

	return (__s32)(minor <= 10 ? instruction * (minor - 8) : instruction - bytecode);
}

/* In a free-threaded build, where a thread's own copy of the bytecode is found among the copies. */
static inline __u64 python_bytecode_slot(__u64 copies, __u32 index)
{
	return copies + (1ULL + index) * sizeof(__u64);
}

/* From 3.15 the last frame of each thread is only a marker, and stands for no call of the loop. */
static inline int python_has_base_frames(const struct python_layout *layout)
{
	return layout->minor_version >= 15;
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
