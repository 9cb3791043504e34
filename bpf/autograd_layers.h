/*
 * Which layer a node of PyTorch's backward pass belongs to. No Python frame says so, as the engine
 * runs the nodes. But an operator's result points to the node that will undo it, so that node is
 * noted under the operator's module as the forward pass goes.
 */
#pragma once

#include "recipes.h"

LRU_MAP(node_modules, __u64, __u64, 32768);

/* A node's memory is soon reused. In every version, one of these words is its sequence number. */
static __always_inline __u64 autograd_node_key(const struct reader *reader, __u64 node)
{
	__u64 words[2];

	bpf_probe_read_user(words, sizeof(words), (void *)(node + 16));
	return mix(mix(mix(mix(reader->event.head.target.space, 0), node), words[0]), words[1]);
}

/* An operator that returns its input, as dropout may, leaves the node to the one that made it. */
static __always_inline void autograd_note_result(const struct reader *reader, __u64 result,
						 __u64 module)
{
	const __u16 *offsets = reader->offsets.of;
	__u64 meta, node, key;

	if (!offsets[OFFSET_GRAD_FN] || !offsets[OFFSET_TENSOR_DIMENSIONS])
		return;
	meta = read_word(read_word(result) + offsets[OFFSET_TENSOR_STORAGE] + STORAGE_TO_AUTOGRAD);
	node = meta ? read_word(meta + offsets[OFFSET_GRAD_FN]) : 0;
	if (!node)
		return;
	key = autograd_node_key(reader, node);
	bpf_map_update_elem(&node_modules, &key, &module, BPF_NOEXIST);
}

static __always_inline __u64 autograd_module_of(const struct reader *reader, __u64 node)
{
	__u64 key = autograd_node_key(reader, node);
	const __u64 *module = bpf_map_lookup_elem(&node_modules, &key);

	return module ? *module : 0;
}
