#include "sweep/sandbox.h"

#include <fcntl.h>
#include <ftw.h>
#include <math.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cgroup.h"
#include "base/digest.h"
#include "base/owner.h"
#include "base/proc.h"
#include "base/secrets.h"
#include "base/spawn.h"
#include "host/features.h"
#include "sweep/container.h"
#include "sweep/reaper.h"

#define GRACE_NS (2 * NS_PER_S)
#define EXIT_CANNOT_START 126

static bool write_file(const char *directory, const char *name, const char *text)
{
	scoped(memory) char *path = concat(directory, "/", name, NULL);
	scoped(fd) int fd = open(path, O_WRONLY | O_CLOEXEC);

	return write(fd, text, strlen(text)) > 0;
}

static int remove_if_directory(const char *path, const struct stat *status, int type,
			       struct FTW *at)
{
	if (type == FTW_DP)
		rmdir(path);
	return 0;
}

/* A cgroup can be removed only once its processes have died, which takes a moment. */
static void remove_cgroup(const struct sweep_host *host)
{
	for (int tries = 0; host->cgroup && tries < 1000; tries++) {
		nftw(host->cgroup, remove_if_directory, 8, FTW_DEPTH | FTW_PHYS);
		if (access(host->cgroup, F_OK) != 0)
			return;
		write_file(host->cgroup, "cgroup.kill", "1");
		usleep(10000);
	}
}

/* A cgroup's peak cannot be reset, so each run has a new one. */
static int make_cgroup(const struct sweep_host *host, uint64_t memory_bytes, struct error *err)
{
	scoped(memory) char *limit = string_printf("%lu", memory_bytes);
	char swaps[512];

	if (mkdir(host->cgroup, 0755) != 0)
		return error_set(err, -errno,
				 "cannot make the cgroup %s: %m; run with sudo, and in a container "
				 "make it privileged",
				 host->cgroup);
	if (!memory_bytes)
		return 0;
	if (!write_file(host->cgroup, "memory.max", limit))
		return error_set(err, -ENOTSUP,
				 "--memory cannot be enforced: %m; enable the memory controller "
				 "in " CGROUP_ROOT "/cgroup.subtree_control");
	proc_read(swaps, sizeof(swaps), "/proc/swaps");
	if (!write_file(host->cgroup, "memory.swap.max", "0") && strchr(swaps, '/'))
		return error_set(err, -ENOTSUP,
				 "--memory cannot be enforced, as swap cannot be limited; turn it "
				 "off with swapoff");
	return 0;
}

static bool is_second_thread(uint32_t cpu)
{
	char siblings[64];

	return proc_read(siblings, sizeof(siblings),
			 "/sys/devices/system/cpu/cpu%u/topology/thread_siblings_list", cpu) > 0 &&
	       strtoul(siblings, NULL, 10) != cpu;
}

/* A core's second threads come last. */
static id_vec usable_cpus(void)
{
	scoped(vec) id_vec allowed = proc_allowed_cpus();
	scoped(vec) id_vec second = {};
	id_vec cpus = {};

	vec_for_each(cpu, &allowed) {
		id_vec *list = is_second_thread(*cpu) ? &second : &cpus;

		vec_push(list, *cpu);
	}
	vec_append(&cpus, second.items, second.count);
	return cpus;
}

static int check_limits(const struct sweep_host *host, struct error *err)
{
	struct gpu_majors majors = features_gpu_majors();
	const struct plan *plan = host->plan;

	vec_for_each(cpus, &plan->cpus) {
		if (*cpus > host->cpus.count)
			return error_set(err, -ENOTSUP,
					 "--cpus %u cannot be given, as there are only %zu here; "
					 "leave it out",
					 *cpus, host->cpus.count);
	}
	vec_for_each(gpu, &plan->gpu) {
		if (*gpu == GPU_ON && !majors.of[GPU_NVIDIA] && !majors.of[GPU_KFD] &&
		    access("/dev/dri/renderD128", F_OK) != 0)
			return error_set(err, -ENOTSUP,
					 "--gpu on cannot be given, as no GPU driver is loaded "
					 "here; leave it out");
	}
	if (!host->cgroup && (plan->memory_bytes.items[0] || plan->engine))
		return error_set(err, -ENOTSUP,
				 "%s cannot be enforced without root and cgroup v2 at " CGROUP_ROOT
				 "; use sudo, and boot with systemd.unified_cgroup_hierarchy=1",
				 plan->engine ? "a container's limits" : "--memory");
	if (plan->weights && !plan->engine && geteuid() != 0)
		return error_set(err, -EPERM,
				 "--weights cannot be made read-only without root; use sudo");
	return 0;
}

/* A controller in the root cgroup costs the whole host, so only --memory turns one on. */
void sweep_host_enable_controller(struct sweep_host *host)
{
	char enabled[256];

	if (!host->cgroup)
		return;
	host->cgroup_lock = open(CGROUP_ROOT, O_RDONLY | O_CLOEXEC);
	flock(host->cgroup_lock, LOCK_SH);
	proc_read(enabled, sizeof(enabled), CGROUP_ROOT "/cgroup.subtree_control");
	if (host->plan->memory_bytes.items[0] && !strstr(enabled, "memory"))
		host->has_enabled_memory =
			write_file(CGROUP_ROOT, "cgroup.subtree_control", "+memory");
}

/* The root cgroup's, each between two spaces. The caller frees them. */
static char *list_controllers(void)
{
	char enabled[256] = "";

	proc_read(enabled, sizeof(enabled), CGROUP_ROOT "/cgroup.subtree_control");
	enabled[strcspn(enabled, "\n")] = '\0';
	return concat(" ", enabled, " ", NULL);
}

/*
 * A container's runtime turns on every controller that there is. The kernel refuses to turn off
 * one that a cgroup below has turned on in its turn, so other containers keep their limits.
 */
static void disable_new_controllers(const struct sweep_host *host)
{
	scoped(memory) char *enabled = list_controllers();

	for (char *rest = enabled, *name; (name = strsep(&rest, " "));) {
		scoped(memory) char *word = concat(" ", name, " ", NULL);
		scoped(memory) char *change = concat("-", name, NULL);

		if (*name && !strstr(host->first_controllers, word))
			write_file(CGROUP_ROOT, "cgroup.subtree_control", change);
	}
}

/* Controllers stay on if another sweep is running, as its limits would go with them. */
static void restore_controllers(struct sweep_host *host)
{
	if (host->first_controllers && host->cgroup_lock < 0)
		host->cgroup_lock = open(CGROUP_ROOT, O_RDONLY | O_CLOEXEC);
	if (flock(host->cgroup_lock, LOCK_EX | LOCK_NB) == 0) {
		if (host->has_enabled_memory)
			write_file(CGROUP_ROOT, "cgroup.subtree_control", "-memory");
		if (host->first_controllers)
			disable_new_controllers(host);
	}
	fd_cleanup(&host->cgroup_lock);
	host->cgroup_lock = -1;
	host->has_enabled_memory = false;
}

int sweep_host_open(struct sweep_host *host, const struct plan *plan, struct error *err)
{
	scoped(memory) char *directory = resolve_path(plan->directory);
	int result;

	*host = (struct sweep_host){ plan, usable_cpus(), .cgroup_lock = -1 };
	result = reaper_start(err) ?: signals_take(&host->signals, NULL, err);
	if (result)
		return result;
	snprintf(host->name, sizeof(host->name), "opscope_%.12s",
		 digest_of_bytes(directory, strlen(directory)).hex);
	if (cgroup_id_of(CGROUP_ROOT) && access(CGROUP_ROOT, W_OK) == 0)
		host->cgroup = concat(CGROUP_ROOT "/", host->name,
				      plan->engine ? container_cgroup_suffix(plan) : "", NULL);
	result = check_limits(host, err);
	if (result || !host->cgroup)
		return result;
	if (plan->engine)
		host->cgroup_parent = container_cgroup_parent(plan, host->cgroup);
	container_remove(plan, host->name);
	remove_cgroup(host);
	/* This is only a trial, and leaves the host as it was. */
	sweep_host_enable_controller(host);
	result = make_cgroup(host, plan->memory_bytes.items[0], err);
	remove_cgroup(host);
	restore_controllers(host);
	if (plan->engine)
		host->first_controllers = list_controllers();
	return result;
}

void sweep_host_cleanup(struct sweep_host *host)
{
	if (host->cgroup_parent)
		container_release_parent(host->cgroup_parent);
	if (host->plan)
		restore_controllers(host);
	vec_free(&host->cpus);
	free(host->cgroup);
	free(host->cgroup_parent);
	free(host->first_controllers);
}

static bool wait_for(struct pollfd *fds, size_t count, uint64_t until_ns)
{
	struct timespec left = timespec_of(until_ns - MIN(now_ns(), until_ns));

	return ppoll(fds, count, &left, NULL) > 0 && fds->revents;
}

bool sweep_host_wait(struct sweep_host *host, int fd, uint64_t until_ns)
{
	struct pollfd fds[] = { { fd, POLLIN }, { signals_fd(host->signals), POLLIN } };
	bool is_ready = !host->stop_signal && wait_for(fds, ARRAY_SIZE(fds), until_ns);
	struct signalfd_siginfo info;

	if (fds[1].revents && signals_next(host->signals, &info))
		host->stop_signal = (int)info.ssi_signo;
	return is_ready;
}

double sweep_host_figure(const struct sweep_host *host, const char *file, const char *label)
{
	char text[4096];
	const char *at =
		host->cgroup && proc_read(text, sizeof(text), "%s/%s", host->cgroup, file) > 0
			? strstr(text, label)
			: NULL;

	return at ? strtod(at + strlen(label), NULL) : NAN;
}

static bool mount_read_only(const char *directory)
{
	return unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 &&
	       mount(directory, directory, NULL, MS_BIND | MS_REC, NULL) == 0 &&
	       mount_setattr(AT_FDCWD, directory, AT_RECURSIVE,
			     &(struct mount_attr){ MOUNT_ATTR_RDONLY },
			     sizeof(struct mount_attr)) == 0;
}

static bool confine(const struct sweep_host *host, const struct setting *setting)
{
	static const char *const visibilities[] = { "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
						    "ROCR_VISIBLE_DEVICES",
						    "GGML_VK_VISIBLE_DEVICES" };
	scoped(memory) char *directory = get_current_dir_name();
	cpu_set_t cpus = {};

	for (size_t i = 0; i < setting->cpus; i++)
		CPU_SET(host->cpus.items[i], &cpus);
	for (size_t i = 0; setting->gpu == GPU_OFF && i < ARRAY_SIZE(visibilities); i++)
		setenv(visibilities[i], "", true);
	return (!host->cgroup || write_file(host->cgroup, "cgroup.procs", "0")) &&
	       sched_setaffinity(0, sizeof(cpus), &cpus) == 0 &&
	       (!host->plan->weights || mount_read_only(host->plan->weights)) &&
	       (host->plan->as_root || owner_become()) &&
	       (!host->plan->weights || chdir(directory) == 0);
}

/* Runs in the child. With an engine, the limits go on the container and not on this client. */
static int run_child(const struct sandbox *sandbox, const struct setting *setting,
		     char *const *command, int log)
{
	struct rusage usage;
	char go;

	sigprocmask(SIG_SETMASK, &(sigset_t){}, NULL);
	setsid();
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(log, STDOUT_FILENO);
	dup2(log, STDERR_FILENO);
	if (!sandbox->host->plan->engine && !confine(sandbox->host, setting)) {
		fprintf(stderr, "opscope: cannot apply the limits: %m\n");
		return EXIT_CANNOT_START;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (read(sandbox->gate, &go, 1) != 1)
		return EXIT_CANNOT_START;
	getrusage(RUSAGE_SELF, &usage);
	*sandbox->start = (struct exec_note){ now_ns(), usage.ru_maxrss };
	execvp(command[0], command);
	fprintf(stderr, "opscope: cannot run %s: %m\n", secrets_mask_message(command[0]));
	return EXIT_CANNOT_START;
}

int sandbox_open(struct sandbox *sandbox, struct sweep_host *host, const struct setting *setting,
		 char *const *command, int log, struct error *err)
{
	scoped(words) word_vec wrapped =
		host->plan->engine
			? container_command(host->plan, setting, host->name, host->cgroup_parent,
					    host->cpus.items, command)
			: (word_vec){};
	int result;

	*sandbox = (struct sandbox){ host, .pidfd = -1, .gate = -1,
				     mmap(NULL, sizeof(*sandbox->start), PROT_READ | PROT_WRITE,
					  MAP_SHARED | MAP_ANONYMOUS, -1, 0) };
	result = host->cgroup ? make_cgroup(host, setting->memory_bytes, err) : 0;
	if (result)
		return result;
	if (sandbox->start == MAP_FAILED)
		return error_set(err, -ENOMEM, "cannot start a run; free some memory");
	sandbox->pid = spawn_with_socket(SOCK_STREAM, &sandbox->gate, err);
	if (sandbox->pid < 0)
		return sandbox->pid;
	if (sandbox->pid == 0)
		_exit(run_child(sandbox, setting, wrapped.items ?: command, log));
	sandbox->pidfd = (int)syscall(SYS_pidfd_open, sandbox->pid, 0);
	return 0;
}

void sandbox_release(struct sandbox *sandbox)
{
	(void)!write(sandbox->gate, "", 1);
	close(fd_take(&sandbox->gate));
}

bool sandbox_wait(struct sandbox *sandbox, uint64_t until_ns)
{
	if (!sandbox->end_ns && sweep_host_wait(sandbox->host, sandbox->pidfd, until_ns)) {
		sandbox->end_ns = now_ns();
		wait4(sandbox->pid, &sandbox->status, 0, &sandbox->usage);
	}
	return sandbox->end_ns;
}

void sandbox_stop(struct sandbox *sandbox)
{
	bool was_running = sandbox->pid > 0 && !sandbox->end_ns;

	if (was_running) {
		kill(-sandbox->pid, SIGTERM);
		if (!wait_for(&(struct pollfd){ sandbox->pidfd, POLLIN }, 1,
			      now_ns() + (sandbox->gate < 0 ? GRACE_NS : 0)))
			kill(sandbox->pid, SIGKILL);
		wait4(sandbox->pid, &sandbox->status, 0, &sandbox->usage);
		sandbox->end_ns = now_ns();
	}
	if (sandbox->pid > 0 && (was_running || sandbox->status))
		container_remove(sandbox->host->plan, sandbox->host->name);
	reaper_kill_orphans();
	sandbox->pid = 0;
}

void sandbox_cleanup(struct sandbox *sandbox)
{
	if (!sandbox->host)
		return;
	sandbox_stop(sandbox);
	remove_cgroup(sandbox->host);
	fd_cleanup(&sandbox->pidfd);
	fd_cleanup(&sandbox->gate);
	munmap(sandbox->start, sizeof(*sandbox->start));
	*sandbox = (struct sandbox){};
}
