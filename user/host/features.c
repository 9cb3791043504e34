#include "host/features.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/stat.h>

#include "base/proc.h"

#define INITIAL_PID_NAMESPACE 0xeffffffc
#define NVIDIA_MAJOR 195
#define USE_NEWER_KERNEL "use Linux 5.15 or later"
#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

int features_check_privilege(struct error *err)
{
	int map;

	if (geteuid() != 0)
		return error_set(err, -EPERM, "recording needs root; run it with sudo");
	map = bpf_map_create(BPF_MAP_TYPE_RINGBUF, NULL, 0, 0, getpagesize(), NULL);
	if (map == -EPERM)
		return error_set(
			err, map,
			"the kernel refuses BPF even to root; in a container, run it privileged");
	if (map < 0)
		return error_set(err, map,
				 "the kernel has no BPF ring buffers: %m; " USE_NEWER_KERNEL);
	close(map);
	return 0;
}

int features_check_btf(struct error *err)
{
	if (access(KERNEL_BTF, R_OK) == 0)
		return 0;
	return error_set(err, -errno,
			 "the kernel has no BTF (" KERNEL_BTF ": %m); use one built with "
			 "CONFIG_DEBUG_INFO_BTF, and in a container mount /sys");
}

static bool has_helper(enum bpf_func_id helper)
{
	return libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, helper, NULL) == 1;
}

/* The newest of each kind that the programs cannot do without. */
int features_check_helpers(struct error *err)
{
	static const struct {
		enum bpf_func_id id;
		const char *name;
	} needed[] = {
		{ BPF_FUNC_task_pt_regs, "bpf_task_pt_regs" },
		{ BPF_FUNC_get_attach_cookie, "bpf_get_attach_cookie" },
		{ BPF_FUNC_for_each_map_elem, "bpf_for_each_map_elem" },
		{ BPF_FUNC_task_storage_get, "bpf_task_storage_get" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(needed); i++) {
		if (!has_helper(needed[i].id))
			return error_set(err, -ENOTSUP,
					 "the kernel's BPF has no %s(); " USE_NEWER_KERNEL
					 ", built with CONFIG_BPF_EVENTS",
					 needed[i].name);
	}
	return 0;
}

/* A perf event's program is the one kind that an older kernel refuses without logging a warning. */
static bool has_map_allocator(void)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
	scoped(fd) int map =
		bpf_map_create(BPF_MAP_TYPE_HASH, NULL, sizeof(int), sizeof(int), 1, &options);
	struct bpf_insn code[] = {
		{ .code = BPF_LD | BPF_DW, .src_reg = BPF_PSEUDO_MAP_FD, .imm = map },
		{},
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	scoped(fd) int program =
		bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "GPL", code, ARRAY_SIZE(code), NULL);

	return program >= 0 && !getenv("OPSCOPE_NO_MAP_ALLOCATOR");
}

/* A pid of -1 is EINVAL to kernels that filter by process, and ESRCH to those that do by thread. */
static bool has_uprobe_multi(void)
{
	struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
				   { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_UPROBE_MULTI);
	scoped(fd) int program =
		bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", code, 2, &options);
	/* "/" is no regular file, so neither request can attach anything. */
	LIBBPF_OPTS(bpf_link_create_opts, link,
		    .uprobe_multi = { .path = "/", .offsets = &(unsigned long){ 0 }, .cnt = 1 });

	if (getenv("OPSCOPE_NO_UPROBE_MULTI") || program < 0 ||
	    bpf_link_create(program, 0, BPF_TRACE_UPROBE_MULTI, &link) != -EBADF)
		return false;
	link.uprobe_multi.pid = -1;
	return bpf_link_create(program, 0, BPF_TRACE_UPROBE_MULTI, &link) == -EINVAL;
}

static uint32_t pid_namespace(void)
{
	struct stat status;

	if (stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == INITIAL_PID_NAMESPACE)
		return 0;
	return status.st_ino;
}

struct gpu_majors features_gpu_majors(void)
{
	struct gpu_majors majors = {};
	char text[8192];

	proc_read(text, sizeof(text), "/proc/devices");
	for (char *rest = text, *line;
	     (line = strsep(&rest, "\n")) && !starts_with(line, "Block");) {
		char *name;
		uint32_t major = strtoul(line, &name, 10);

		if (strcmp(name, " drm") == 0)
			majors.of[GPU_DRM] = major;
		else if (strcmp(name, " kfd") == 0)
			majors.of[GPU_KFD] = major;
		else if (strcmp(name, " nvidia-uvm") == 0)
			majors.of[GPU_UVM] = major;
		else if (major == NVIDIA_MAJOR)
			majors.of[GPU_NVIDIA] = major;
	}
	return majors;
}

struct features features_probe(void)
{
	if (!getenv("OPSCOPE_DEBUG"))
		libbpf_set_print(NULL);
	return (struct features){
		.has_find_vma = has_helper(BPF_FUNC_find_vma),
		.has_map_allocator = has_map_allocator(),
		.has_uprobe_multi = has_uprobe_multi(),
		.has_kprobes = access("/sys/bus/event_source/devices/kprobe", F_OK) == 0,
		.pid_namespace = pid_namespace(),
		.gpu_majors = features_gpu_majors(),
	};
}
