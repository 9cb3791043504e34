/* Finds Go's function table in a file, and the code that its offsets count from. */
#pragma once

#include "stacks/elf/image.h"

#define GO_MAGIC_1_18 0xfffffff0
#define GO_MAGIC_1_20 0xfffffff1

struct go_header {
	uint32_t magic;
	uint8_t padding[2], instruction_bytes, pointer_bytes;
	uint64_t function_count, file_count, code_start;
	uint64_t names, units, files, steps, functions;
};

/* Returns false if there is no table. names, steps and functions become offsets in the file. */
bool go_table_read_header(struct image *image, struct go_header *header);
