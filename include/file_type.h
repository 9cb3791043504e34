/* The kernel's S_IFMT bits, which its headers hide from a program that has a libc. */
#pragma once

#include <linux/types.h>

#define FILE_TYPE_SHIFT 12

/* The numbers are part of the capture format. */
enum file_type {
	FILE_TYPE_OTHER = 0,
	FILE_TYPE_PIPE = 1,
	FILE_TYPE_DEVICE = 2,
	FILE_TYPE_BLOCK_DEVICE = 6,
	FILE_TYPE_REGULAR = 8,
	FILE_TYPE_SOCKET = 12,
};
