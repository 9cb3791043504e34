#include "sweep/box.h"

#include <fcntl.h>
#include <fts.h>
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
#include "host/features.h"
#include "sweep/container.h"

#define GRACE_NS (2 * NS_PER_S)
#define EXIT_CANNOT_START 126

static bool write_file(const char *directory, const char *name, const char *text)
{
	scoped(memory) char *path = concat(directory, "/", name, NULL);
	scoped(fd) int fd = open(path, O_WRONLY | O_CLOEXEC);

	return write(fd, text, strlen(text)) > 0;
}

static bool remove_tree(const char *directory)
{
	FTS *tree = fts_open((char *[]){ (char *)directory, NULL },
			     FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);

	for (FTSENT *entry; tree && (entry = fts_read(tree));) {
		if (entry->fts_info == FTS_DP)
			rmdir(entry->fts_path);
	}
	if (tree)
		fts_close(tree);
	return access(directory, F_OK) != 0;
}

static void remove_cgroup(const struct site *site)
{
	for (int tries = 0; site->cgroup && !remove_tree(site->cgroup) && tries < 1000; tries++) {
		write_file(site->cgroup, "cgroup.kill", "1");
		usleep(10000);
	}
}

/* A cgroup's peak cannot be reset, so each run has a new one. */
static int make_cgroup(const struct site *site, uint64_t memory_bytes, struct error *err)
{
	scoped(memory) char *limit = string_printf("%lu", memory_bytes);
	char swaps[512];

	if (mkdir(site->cgroup, 0755) != 0)
		return error_set(err, -errno,
				 "cannot make the cgroup %s: %m; run with sudo, and in a container "
				 "make it privileged",
				 site->cgroup);
	if (!memory_bytes)
		return 0;
	if (!write_file(site->cgroup, "memory.max", limit))
		return error_set(err, -ENOTSUP,
				 "--memory cannot be enforced: %m; enable the memory controller "
				 "in " CGROUP_ROOT "/cgroup.subtree_control");
	proc_read(swaps, sizeof(swaps), "/proc/swaps");
	if (!write_file(site->cgroup, "memory.swap.max", "0") && strchr(swaps, '/'))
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

static id_vec usable_cpus(void)
{
	cpu_set_t allowed = {};
	id_vec cpus = {};

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int pass = 0; pass < 2; pass++) {
		for (uint32_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
			if (CPU_ISSET(cpu, &allowed) && is_second_thread(cpu) == pass)
				vec_push(&cpus, cpu);
		}
	}
	return cpus;
}

static int check_limits(const struct site *site, struct error *err)
{
	struct gpu_majors majors = features_gpu_majors();
	const struct plan *plan = site->plan;

	vec_for_each(cpus, &plan->cpus) {
		if (*cpus > site->cpus.count)
			return error_set(err, -ENOTSUP,
					 "--cpus %u cannot be given, as there are only %zu here; "
					 "leave it out",
					 *cpus, site->cpus.count);
	}
	vec_for_each(gpu, &plan->gpu) {
		if (*gpu == GPU_ON && !majors.of[GPU_NVIDIA] && !majors.of[GPU_KFD] &&
		    access("/dev/dri/renderD128", F_OK) != 0)
			return error_set(err, -ENOTSUP,
					 "--gpu on cannot be given, as no GPU driver is loaded "
					 "here; leave it out");
	}
	if (!site->cgroup && (plan->memory_bytes.items[0] || plan->engine))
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
void site_enable_controller(struct site *site)
{
	char enabled[256];

	if (!site->cgroup)
		return;
	site->cgroup_lock = open(CGROUP_ROOT, O_RDONLY | O_CLOEXEC);
	flock(site->cgroup_lock, LOCK_SH);
	proc_read(enabled, sizeof(enabled), CGROUP_ROOT "/cgroup.subtree_control");
	if (site->plan->memory_bytes.items[0] && !strstr(enabled, "memory"))
		site->has_enabled_memory =
			write_file(CGROUP_ROOT, "cgroup.subtree_control", "+memory");
}

/* It stays on if another sweep is running, whose limits would go with it. */
static void restore_controller(struct site *site)
{
	if (site->has_enabled_memory && flock(site->cgroup_lock, LOCK_EX | LOCK_NB) == 0)
		write_file(CGROUP_ROOT, "cgroup.subtree_control", "-memory");
	fd_cleanup(&site->cgroup_lock);
	site->cgroup_lock = -1;
	site->has_enabled_memory = false;
}

int site_open(struct site *site, const struct plan *plan, struct error *err)
{
	scoped(memory) char *directory = resolve_path(plan->directory);
	int result;

	*site = (struct site){ plan, usable_cpus(), .cgroup_lock = -1 };
	result = signals_take(&site->signals, NULL, err);
	if (result)
		return result;
	signal(SIGCHLD, SIG_DFL);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	snprintf(site->name, sizeof(site->name), "opscope_%.12s",
		 digest_of_bytes(directory, strlen(directory)).hex);
	if (cgroup_id_of(CGROUP_ROOT) && access(CGROUP_ROOT, W_OK) == 0)
		site->cgroup = concat(CGROUP_ROOT "/", site->name,
				      plan->engine ? container_cgroup_suffix(plan) : "", NULL);
	result = check_limits(site, err);
	if (result || !site->cgroup)
		return result;
	container_remove(site);
	remove_cgroup(site);
	/* This is only a trial, and leaves the host as it was. */
	site_enable_controller(site);
	result = make_cgroup(site, plan->memory_bytes.items[0], err);
	remove_cgroup(site);
	restore_controller(site);
	return result;
}

void site_cleanup(struct site *site)
{
	if (site->plan)
		restore_controller(site);
	vec_free(&site->cpus);
	free(site->cgroup);
}

static bool wait_for(struct pollfd *fds, size_t count, uint64_t until_ns)
{
	uint64_t left_ns = until_ns - MIN(now_ns(), until_ns);

	return ppoll(fds, count,
		     &(struct timespec){ (time_t)(left_ns / NS_PER_S), (long)(left_ns % NS_PER_S) },
		     NULL) > 0 &&
	       fds->revents;
}

bool site_wait(struct site *site, int fd, uint64_t until_ns)
{
	struct pollfd fds[] = { { fd, POLLIN }, { signals_fd(site->signals), POLLIN } };
	bool is_ready = !site->stop_signal && wait_for(fds, ARRAY_SIZE(fds), until_ns);
	struct signalfd_siginfo info;

	if (fds[1].revents && signals_next(site->signals, &info))
		site->stop_signal = (int)info.ssi_signo;
	return is_ready;
}

double site_figure(const struct site *site, const char *file, const char *label)
{
	char text[4096];
	const char *at =
		site->cgroup && proc_read(text, sizeof(text), "%s/%s", site->cgroup, file) > 0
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

static bool confine(const struct site *site, const struct setting *setting)
{
	static const char *const visibilities[] = { "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
						    "ROCR_VISIBLE_DEVICES",
						    "GGML_VK_VISIBLE_DEVICES" };
	scoped(memory) char *directory = get_current_dir_name();
	cpu_set_t cpus = {};
	struct owner owner;

	for (size_t i = 0; i < setting->cpus; i++)
		CPU_SET(site->cpus.items[i], &cpus);
	for (size_t i = 0; setting->gpu == GPU_OFF && i < ARRAY_SIZE(visibilities); i++)
		setenv(visibilities[i], "", true);
	return (!site->cgroup || write_file(site->cgroup, "cgroup.procs", "0")) &&
	       sched_setaffinity(0, sizeof(cpus), &cpus) == 0 &&
	       (!site->plan->weights || mount_read_only(site->plan->weights)) &&
	       (site->plan->as_root || !owner_from_sudo(&owner) || owner_become(&owner)) &&
	       (!site->plan->weights || chdir(directory) == 0);
}

/* The engine's client stays outside of the limits, which are its container's. */
static int run_child(const struct box *box, const struct setting *setting, char *const *command,
		     int log, int gate)
{
	struct rusage usage;
	sigset_t none;
	char go;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	setsid();
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(log, STDOUT_FILENO);
	dup2(log, STDERR_FILENO);
	if (!box->site->plan->engine && !confine(box->site, setting)) {
		fprintf(stderr, "opscope: cannot apply the limits: %m\n");
		return EXIT_CANNOT_START;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (read(gate, &go, 1) != 1)
		return EXIT_CANNOT_START;
	getrusage(RUSAGE_SELF, &usage);
	*box->start = (struct departure){ now_ns(), usage.ru_maxrss };
	execvp(command[0], command);
	fprintf(stderr, "opscope: cannot run %s: %m\n", secrets_mask_message(command[0]));
	return EXIT_CANNOT_START;
}

int box_open(struct box *box, struct site *site, const struct setting *setting,
	     char *const *command, int log, struct error *err)
{
	scoped(words) word_vec wrapped =
		site->plan->engine ? container_command(site, setting, command) : (word_vec){};
	int ends[2], result;

	*box = (struct box){ site, .pidfd = -1, .gate = -1,
			     mmap(NULL, sizeof(*box->start), PROT_READ | PROT_WRITE,
				  MAP_SHARED | MAP_ANONYMOUS, -1, 0) };
	result = site->cgroup ? make_cgroup(site, setting->memory_bytes, err) : 0;
	if (result)
		return result;
	if (box->start == MAP_FAILED || pipe2(ends, O_CLOEXEC) != 0)
		return error_set(err, -errno, "cannot start a run: %m; raise `ulimit -n`");
	box->gate = ends[1];
	box->pid = fork();
	if (box->pid == 0) {
		close(ends[1]);
		_exit(run_child(box, setting, wrapped.items ?: command, log, ends[0]));
	}
	close(ends[0]);
	if (box->pid < 0)
		return error_set(err, -EAGAIN, "cannot start a run: %m; raise `ulimit -u`");
	box->pidfd = (int)syscall(SYS_pidfd_open, box->pid, 0);
	return 0;
}

void box_release(struct box *box)
{
	(void)!write(box->gate, "", 1);
	close(fd_take(&box->gate));
}

bool box_wait(struct box *box, uint64_t until_ns)
{
	if (!box->end_ns && site_wait(box->site, box->pidfd, until_ns)) {
		box->end_ns = now_ns();
		wait4(box->pid, &box->status, 0, &box->usage);
	}
	return box->end_ns;
}

/* As their subreaper, we inherit each one whose parent has gone. */
static void kill_orphans(void)
{
	char list[4096];

	while (proc_read(list, sizeof(list), "/proc/self/task/%d/children", getpid()) > 0) {
		pid_t orphan = (pid_t)strtol(list, NULL, 10);

		kill(orphan, SIGKILL);
		waitpid(orphan, NULL, __WALL);
	}
}

void box_stop(struct box *box)
{
	bool was_running = box->pid > 0 && !box->end_ns;

	if (was_running) {
		kill(-box->pid, SIGTERM);
		if (!wait_for(&(struct pollfd){ box->pidfd, POLLIN }, 1,
			      now_ns() + (box->gate < 0 ? GRACE_NS : 0)))
			kill(box->pid, SIGKILL);
		wait4(box->pid, &box->status, 0, &box->usage);
		box->end_ns = now_ns();
	}
	if (box->pid > 0 && (was_running || box->status))
		container_remove(box->site);
	kill_orphans();
	box->pid = 0;
}

void box_cleanup(struct box *box)
{
	if (!box->site)
		return;
	box_stop(box);
	remove_cgroup(box->site);
	fd_cleanup(&box->pidfd);
	fd_cleanup(&box->gate);
	munmap(box->start, sizeof(*box->start));
	*box = (struct box){};
}
