/* Tells a GPU's device files by their numbers, as their ioctl commands collide with others'. */
#pragma once

#include "file_type.h"

enum gpu_driver {
	GPU_NONE,
	GPU_NVIDIA,
	GPU_UVM,
	GPU_DRM,
	GPU_KFD,
	GPU_DRIVERS,
};

struct gpu_majors {
	__u32 of[GPU_DRIVERS]; /* 0 if it is not loaded */
};

static inline enum gpu_driver gpu_driver_of(const volatile struct gpu_majors *majors, __u32 mode,
					    __u32 major)
{
	if (mode >> FILE_TYPE_SHIFT != FILE_TYPE_DEVICE || !major)
		return GPU_NONE;
	return major == majors->of[GPU_NVIDIA] ? GPU_NVIDIA
	       : major == majors->of[GPU_UVM]  ? GPU_UVM
	       : major == majors->of[GPU_DRM]  ? GPU_DRM
	       : major == majors->of[GPU_KFD]  ? GPU_KFD
					       : GPU_NONE;
}
