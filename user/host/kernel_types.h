/*
 * libbpf searches all of the kernel's types for each one that an object uses, which is most of the
 * time that loading takes. So each object is relocated against a file of only the types it needs.
 */
#pragma once

#include <bpf/btf.h>
#include <stdbool.h>

struct kernel_types {
	struct btf *all;
	int fd;
	char path[32]; /* give it to libbpf as an object is opened, which reads it on loading */
};

void kernel_types_open(struct kernel_types *types);

/* Fills the file with the kernel's types that this object's own are named after. */
int kernel_types_select(struct kernel_types *types, const struct btf *object);

/* Returns how many arguments the tracepoint has, or -1 if the kernel has none of that name. */
int kernel_types_tracepoint_arguments(struct kernel_types *types, const char *name);

/* Frees what was parsed, which the next selection parses again. */
void kernel_types_release(struct kernel_types *types);
void kernel_types_cleanup(struct kernel_types *types);
