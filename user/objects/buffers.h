/* The data of NumPy's arrays and PyTorch's tensors. Each returns the bytes that the object owns. */
#pragma once

#include "objects/walk.h"

/* A view owns none, and holds the array that does. */
uint64_t buffers_follow_ndarray(struct object_walk *walk, uint64_t array, struct name *name);
/* A storage that several tensors share is the first one's. */
uint64_t buffers_follow_tensor(struct object_walk *walk, uint64_t tensor);

/* The address of a torch.Tensor's c10::TensorImpl. */
uint64_t buffers_tensor_impl(struct object_reader *reader, uint64_t tensor);
