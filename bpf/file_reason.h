/* The reason of a wait for an open file. */
#pragma once

#include "shared.h"

#include "wait_reason.h"

static __noinline enum wait_reason reason_of_file(struct file *file)
{
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	__u32 mode = BPF_CORE_READ(inode, i_mode);

	/* Waits on pipes and sockets are the most frequent, and the mode alone classifies them. */
	if (mode >> FILE_TYPE_SHIFT == FILE_TYPE_PIPE ||
	    mode >> FILE_TYPE_SHIFT == FILE_TYPE_SOCKET)
		return wait_reason_of_file(mode, 0, 0);
	return wait_reason_of_file(
		mode, BPF_CORE_READ(inode, i_sb, s_magic),
		gpu_driver_of(&host.gpu_majors, mode, BPF_CORE_READ(inode, i_rdev) >> MINOR_BITS));
}
