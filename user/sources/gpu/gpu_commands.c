#include "sources/gpu/gpu_commands.h"

#include <asm/ioctl.h>

#include "base/util.h"

#define NVIDIA_TYPE 'F'
#define DRM_TYPE 'd'
#define KFD_TYPE 'K'
#define KFD_VRAM 1 /* flags of ALLOC_MEMORY_OF_GPU */
#define KFD_GTT_OR_USERPTR 6

struct ioctl_field {
	uint8_t offset;
	uint8_t size_bytes;  /* 0 if there is none */
	bool is_overwritten; /* by the result, so it is read from before the call */
};

struct ioctl_command {
	uint64_t number;
	const char *name;
	enum memory_effect effect;
	struct ioctl_field handle;
	struct ioctl_field size;
};

#define MAKES(...) EFFECT_ALLOCATES, __VA_ARGS__
#define FREES(...) EFFECT_FREES, __VA_ARGS__

/* decode_nvidia() knows their arguments. */
static const struct ioctl_command nvidia[] = {
	{ 0x27, "RM_ALLOC_MEMORY", EFFECT_ALLOCATES },
	{ 0x28, "RM_ALLOC_OBJECT" },
	{ 0x29, "RM_FREE" },
	{ 0x2a, "RM_CONTROL" },
	{ 0x2b, "RM_ALLOC", EFFECT_ALLOCATES },
	{ 0x34, "RM_DUP_OBJECT" },
	{ 0x35, "RM_SHARE" },
	{ 0x41, "RM_IDLE_CHANNELS" },
	{ 0x4a, "RM_VID_HEAP_CONTROL", EFFECT_ALLOCATES },
	{ 0x4e, "RM_MAP_MEMORY" },
	{ 0x4f, "RM_UNMAP_MEMORY" },
	{ 0x52, "RM_GET_EVENT_DATA" },
	{ 0x57, "RM_MAP_MEMORY_DMA" },
	{ 0x58, "RM_UNMAP_MEMORY_DMA" },
	{ 0x5e, "RM_UPDATE_DEVICE_MAPPING_INFO" },
	{ 200, "CARD_INFO" },
	{ 201, "REGISTER_FD" },
	{ 206, "ALLOC_OS_EVENT" },
	{ 207, "FREE_OS_EVENT" },
	{ 209, "STATUS_CODE" },
	{ 210, "CHECK_VERSION_STR" },
	{ 211, "IOCTL_XFER_CMD" },
	{ 212, "ATTACH_GPUS_TO_FD" },
	{ 214, "SYS_PARAMS" },
	{ 215, "NUMA_INFO" },
	{ 217, "EXPORT_TO_DMABUF_FD" },
	{ 218, "WAIT_OPEN_COMPLETE" },
	{},
};

/* These map memory that the commands above have made. */
static const struct ioctl_command uvm[] = {
	{ 0x30000001, "UVM_INITIALIZE" },
	{ 0x30000002, "UVM_DEINITIALIZE" },
	{ 23, "UVM_CREATE_RANGE_GROUP" },
	{ 24, "UVM_DESTROY_RANGE_GROUP" },
	{ 25, "UVM_REGISTER_GPU_VASPACE" },
	{ 26, "UVM_UNREGISTER_GPU_VASPACE" },
	{ 27, "UVM_REGISTER_CHANNEL" },
	{ 28, "UVM_UNREGISTER_CHANNEL" },
	{ 29, "UVM_ENABLE_PEER_ACCESS" },
	{ 30, "UVM_DISABLE_PEER_ACCESS" },
	{ 33, "UVM_MAP_EXTERNAL_ALLOCATION" },
	{ 34, "UVM_FREE" },
	{ 37, "UVM_REGISTER_GPU" },
	{ 38, "UVM_UNREGISTER_GPU" },
	{ 39, "UVM_PAGEABLE_MEM_ACCESS" },
	{ 42, "UVM_SET_PREFERRED_LOCATION" },
	{ 43, "UVM_UNSET_PREFERRED_LOCATION" },
	{ 46, "UVM_SET_ACCESSED_BY" },
	{ 47, "UVM_UNSET_ACCESSED_BY" },
	{ 51, "UVM_MIGRATE" },
	{ 66, "UVM_UNMAP_EXTERNAL" },
	{ 68, "UVM_ALLOC_SEMAPHORE_POOL" },
	{ 72, "UVM_VALIDATE_VA_RANGE" },
	{ 73, "UVM_CREATE_EXTERNAL_RANGE" },
	{ 75, "UVM_MM_INITIALIZE" },
	{},
};

static const struct ioctl_command kfd[] = {
	{ 0x01, "GET_VERSION" },
	{ 0x02, "CREATE_QUEUE" },
	{ 0x03, "DESTROY_QUEUE" },
	{ 0x08, "CREATE_EVENT" },
	{ 0x09, "DESTROY_EVENT" },
	{ 0x0a, "SET_EVENT" },
	{ 0x0b, "RESET_EVENT" },
	{ 0x0c, "WAIT_EVENTS" },
	{ 0x15, "ACQUIRE_VM" },
	{ 0x16, "ALLOC_MEMORY_OF_GPU", MAKES({ 16, 8 }, { 8, 8 }) },
	{ 0x17, "FREE_MEMORY_OF_GPU", FREES({ 0, 8 }) },
	{ 0x18, "MAP_MEMORY_TO_GPU" },
	{ 0x19, "UNMAP_MEMORY_FROM_GPU" },
	{ 0x20, "SVM" },
	{},
};

static const struct ioctl_command drm_core[] = {
	{ 0x00, "VERSION" },
	{ 0x09, "GEM_CLOSE", FREES({ 0, 4 }) },
	{ 0x0c, "GET_CAP" },
	{ 0x0d, "SET_CLIENT_CAP" },
	{ 0x2d, "PRIME_HANDLE_TO_FD" },
	{ 0x2e, "PRIME_FD_TO_HANDLE" },
	{ 0xb2, "MODE_CREATE_DUMB", MAKES({ 16, 4 }, { 24, 8 }) },
	{ 0xb3, "MODE_MAP_DUMB" },
	{ 0xb4, "MODE_DESTROY_DUMB", FREES({ 0, 4 }) },
	{ 0xbf, "SYNCOBJ_CREATE" },
	{ 0xc0, "SYNCOBJ_DESTROY" },
	{ 0xc3, "SYNCOBJ_WAIT" },
	{ 0xca, "SYNCOBJ_TIMELINE_WAIT" },
	{},
};

static const struct ioctl_command amdgpu[] = {
	{ 0x40, "AMDGPU_GEM_CREATE", MAKES({ 0, 4 }, { 0, 8, true }) },
	{ 0x41, "AMDGPU_GEM_MMAP" },
	{ 0x42, "AMDGPU_CTX" },
	{ 0x44, "AMDGPU_CS" },
	{ 0x45, "AMDGPU_INFO" },
	{ 0x47, "AMDGPU_GEM_WAIT_IDLE" },
	{ 0x48, "AMDGPU_GEM_VA" },
	{ 0x49, "AMDGPU_WAIT_CS" },
	{ 0x51, "AMDGPU_GEM_USERPTR" },
	{ 0x52, "AMDGPU_WAIT_FENCES" },
	{},
};

static const struct ioctl_command i915[] = {
	{ 0x5b, "I915_GEM_CREATE", MAKES({ 8, 4 }, { 0, 8 }) },
	{ 0x69, "I915_GEM_EXECBUFFER2" },
	{ 0x6c, "I915_GEM_WAIT" },
	{ 0x7c, "I915_GEM_CREATE_EXT", MAKES({ 8, 4 }, { 0, 8 }) },
	{},
};

static const struct ioctl_command xe[] = {
	{ 0x41, "XE_GEM_CREATE", MAKES({ 28, 4 }, { 8, 8 }) },
	{ 0x45, "XE_VM_BIND" },
	{ 0x49, "XE_EXEC" },
	{ 0x4a, "XE_WAIT_USER_FENCE" },
	{},
};

static const struct ioctl_command virtio[] = {
	{ 0x41, "VIRTGPU_MAP" },
	{ 0x42, "VIRTGPU_EXECBUFFER" },
	{ 0x44, "VIRTGPU_RESOURCE_CREATE", MAKES({ 40, 4 }, { 48, 4 }) },
	{ 0x46, "VIRTGPU_TRANSFER_FROM_HOST" },
	{ 0x47, "VIRTGPU_TRANSFER_TO_HOST" },
	{ 0x48, "VIRTGPU_WAIT" },
	{ 0x4a, "VIRTGPU_RESOURCE_CREATE_BLOB", MAKES({ 8, 4 }, { 16, 8 }) },
	{},
};

static const struct ioctl_command vgem[] = { { 0x41, "VGEM_FENCE_ATTACH" },
					     { 0x42, "VGEM_FENCE_SIGNAL" },
					     {} };

static const struct {
	enum gpu_driver driver;
	const char *vendor; /* NULL for any */
	const struct ioctl_command *commands;
} families[] = {
	{ GPU_NVIDIA, NULL, nvidia },  { GPU_UVM, NULL, uvm },
	{ GPU_KFD, NULL, kfd },	       { GPU_DRM, NULL, drm_core },
	{ GPU_DRM, "amdgpu", amdgpu }, { GPU_DRM, "i915", i915 },
	{ GPU_DRM, "xe", xe },	       { GPU_DRM, "virtio_gpu", virtio },
	{ GPU_DRM, "vgem", vgem },
};

static const struct ioctl_command *find_command(enum gpu_driver driver, const char *vendor,
						uint32_t number)
{
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		if (families[i].driver != driver ||
		    (families[i].vendor && strcmp(families[i].vendor, vendor) != 0))
			continue;
		for (const struct ioctl_command *command = families[i].commands; command->name;
		     command++) {
			if (command->number == number)
				return command;
		}
	}
	return NULL;
}

bool gpu_command_can_allocate(enum gpu_driver driver, const char *vendor, uint8_t number)
{
	const struct ioctl_command *command = find_command(driver, vendor, number);

	return command && command->effect == EFFECT_ALLOCATES;
}

static uint64_t read_field(const struct ioctl_event *event, struct ioctl_field field)
{
	uint64_t value = 0;

	memcpy(&value, (field.is_overwritten ? event->before : event->after) + field.offset,
	       field.size_bytes);
	return value;
}

#define U32(offset) read_field(event, (struct ioctl_field){ offset, 4 })
#define U64(offset) read_field(event, (struct ioctl_field){ offset, 8 })

/* POOL_KINDS stands for what is not memory. */
static void set_block(struct command_meaning *meaning, enum pool_kind pool, uint64_t handle,
		      uint64_t size_bytes)
{
	meaning->effect = pool == POOL_KINDS ? EFFECT_NONE : EFFECT_ALLOCATES;
	meaning->pool = pool;
	meaning->handle = handle;
	meaning->size_bytes = size_bytes;
}

/* NVIDIA's other classes of object are channels, address space and the like. */
static enum pool_kind pool_of_class(uint64_t class)
{
	if (class == 0x40 || class == 0x42)
		return POOL_DEVICE;
	return class == 0x3e || class == 0x71 ? POOL_PINNED : POOL_KINDS;
}

static void decode_heap_control(const struct ioctl_event *event, struct command_meaning *meaning)
{
	enum {
		ALLOCATE = 2,
		FREE = 3,
		PIN = 27
	};
	bool is_address_space = U32(52) & 0x80000, is_on_device = (U32(56) >> 25 & 3) == 0;

	meaning->has_failed = U32(20);
	if (U32(8) == ALLOCATE && !is_address_space) {
		set_block(meaning, is_on_device ? POOL_DEVICE : POOL_PINNED, U32(44), U64(88));
	} else if (U32(8) == PIN) {
		set_block(meaning, POOL_PINNED, U32(40), U64(72) + 1);
	} else if (U32(8) == FREE) {
		meaning->effect = EFFECT_FREES;
		meaning->handle = U32(44);
	}
}

/* A command's number holds its argument's size, and so its layout. The argument has the status. */
static void decode_nvidia(const struct ioctl_event *event, struct command_meaning *meaning)
{
	meaning->scope = U32(0);
	switch (event->command) {
	case 0xc020462b:
	case 0xc030462b:
		meaning->has_failed = _IOC_SIZE(event->command) == 32 ? U32(28) : U32(40);
		set_block(meaning, U32(12) == 0x71 ? POOL_KINDS : pool_of_class(U32(12)), U32(8),
			  event->nvidia_size_bytes);
		break;
	case 0xc0384627:
		meaning->has_failed = U32(40);
		set_block(meaning, pool_of_class(U32(12)), U32(8), U64(32) + 1);
		break;
	case 0xc0b8464a:
		decode_heap_control(event, meaning);
		break;
	case 0xc0104629:
		meaning->has_failed = U32(12);
		meaning->effect = EFFECT_FREES;
		meaning->handle = U32(8);
		break;
	case 0xc020462a:
		meaning->has_failed = U32(28);
		break;
	case 0xc038464e:
		meaning->has_failed = U32(40);
		break;
	default:
		meaning->is_undecoded =
			gpu_command_can_allocate(GPU_NVIDIA, "", _IOC_NR(event->command));
	}
}

static enum pool_kind pool_of_kfd(uint64_t flags)
{
	if (flags & KFD_VRAM)
		return POOL_DEVICE;
	return flags & KFD_GTT_OR_USERPTR ? POOL_PINNED : POOL_KINDS;
}

struct command_meaning gpu_command_decode(const struct ioctl_event *event, const char *vendor)
{
	static const uint8_t types[GPU_DRIVERS] = {
		[GPU_NVIDIA] = NVIDIA_TYPE, [GPU_DRM] = DRM_TYPE, [GPU_KFD] = KFD_TYPE
	};
	enum gpu_driver driver = event->file.driver;
	struct command_meaning meaning = { .has_failed = event->call.result < 0 };
	const struct ioctl_command *command = NULL;

	if (driver == GPU_UVM)
		command = find_command(driver, vendor, event->command);
	else if (_IOC_TYPE(event->command) == types[driver])
		command = find_command(driver, vendor, _IOC_NR(event->command));
	meaning.name = command ? command->name : NULL;
	if (!command || meaning.has_failed)
		return meaning;
	if (driver == GPU_NVIDIA) {
		decode_nvidia(event, &meaning);
	} else if (command->effect) {
		set_block(&meaning,
			  driver == GPU_KFD && command->effect == EFFECT_ALLOCATES
				  ? pool_of_kfd(U32(36))
				  : POOL_DEVICE,
			  read_field(event, command->handle), read_field(event, command->size));
		if (meaning.effect != EFFECT_NONE)
			meaning.effect = command->effect;
		meaning.scope = event->file.id;
	}
	if (meaning.has_failed)
		meaning.effect = EFFECT_NONE;
	return meaning;
}
