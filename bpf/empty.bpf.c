/* A program that does nothing, to ask the kernel what it supports and what a probe costs. */
#include "kernel.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("uprobe")
int on_hit(void *context)
{
	return 0;
}
