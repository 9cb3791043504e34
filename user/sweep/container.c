#include "sweep/container.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/cgroup.h"
#include "base/owner.h"
#include "base/proc.h"
#include "sweep/runner.h"

#define CONTAINERD_TASKS "/run/containerd/io.containerd.runtime.v2.task"
#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin"

void container_restrict_path(void)
{
	if (owner_of_sudo())
		setenv("PATH", SYSTEM_PATH, true);
}

const char *container_find_engine(void)
{
	scoped(memory) char *podman = proc_find_program("podman");
	scoped(memory) char *docker = proc_find_program("docker");

	return podman ? "podman" : docker ? "docker" : NULL;
}

static bool is_podman(const struct plan *plan)
{
	return starts_with(lbasename(plan->engine), "podman");
}

/* Docker's systemd driver needs a slice as the parent, and Podman's cgroupfs driver refuses one. */
const char *container_cgroup_suffix(const struct plan *plan)
{
	return is_podman(plan) ? "" : ".slice";
}

__attribute__((noreturn)) static void exec_engine(const char *const *command, const int *fds)
{
	int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);

	sigprocmask(SIG_SETMASK, &(sigset_t){}, NULL);
	/* A pull or a build must not outlive a sweep that was stopped. */
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	for (int i = 0; i < 3; i++)
		dup2(fds[i] < 0 ? nowhere : fds[i], i);
	execvp(command[0], (char **)command);
	_exit(EXIT_FAILURE);
}

/* Each descriptor is where that stream goes, or -1 for nowhere. Returns whether it succeeded. */
static bool ask_engine(const char *const *command, int input, int output, int errors)
{
	pid_t pid = fork();
	int status = -1;

	if (pid == 0)
		exec_engine(command, (const int[]){ input, output, errors });
	if (pid > 0)
		waitpid(pid, &status, 0);
	return status == 0;
}

/* The first line of its answer, or NULL. */
static char *query_engine(const char *const *command)
{
	scoped(fd) int answer = memfd_create("answer", MFD_CLOEXEC);
	char line[128] = "";

	if (!ask_engine(command, -1, answer, -1) || pread(answer, line, sizeof(line) - 1, 0) <= 0)
		return NULL;
	return xstrndup(line, strcspn(line, "\n"));
}

static char *id_of_image(const struct plan *plan)
{
	return query_engine((const char *[]){ plan->engine, "image", "inspect", "--format",
					      "{{.Id}}", plan->image, NULL });
}

char *container_id_named(const char *name)
{
	static const char *const engines[] = { "docker", "podman" };
	char *id = NULL;

	container_restrict_path();
	for (size_t i = 0; !id && i < ARRAY_SIZE(engines); i++)
		id = query_engine((const char *[]){ engines[i], "container", "inspect", "--format",
						    "{{.Id}}", "--", name, NULL });
	return id;
}

/* A task that has ended keeps its file, and another process may have that pid by now. */
char *container_cgroup_of_task(const char *id)
{
	char *cgroup = NULL;
	glob_t namespaces = {};

	glob(CONTAINERD_TASKS "/*", 0, NULL, &namespaces);
	for (size_t i = 0; !cgroup && i < namespaces.gl_pathc; i++) {
		scoped(memory) char *found = NULL;
		char pid[16];

		if (proc_read(pid, sizeof(pid), "%s/%s/init.pid", namespaces.gl_pathv[i], id) > 0)
			found = cgroup_directory_of((pid_t)strtol(pid, NULL, 10), "pids", NULL);
		if (found && strstr(found + strlen(CGROUP_ROOT), id))
			cgroup = xstrdup(found);
	}
	globfree(&namespaces);
	return cgroup;
}

/* The systemd driver takes a slice's name. The other puts a name with no slash below its daemon. */
char *container_cgroup_parent(const struct plan *plan, const char *cgroup)
{
	scoped(memory) char *driver =
		is_podman(plan) ? NULL
				: query_engine((const char *[]){ plan->engine, "info", "--format",
								 "{{.CgroupDriver}}", NULL });

	return concat(strcmp(driver ?: "", "systemd") == 0 ? "" : "/", lbasename(cgroup), NULL);
}

/* A slice stays active once it is empty, and even once its cgroup has been removed. */
void container_release_parent(const char *parent)
{
	if (*parent != '/')
		ask_engine((const char *[]){ "systemctl", "stop", parent, NULL }, -1, -1, -1);
}

static bool build_runner(const struct plan *plan)
{
	scoped(fd) int recipe = memfd_create("Containerfile", MFD_CLOEXEC);

	return pwrite(recipe, runner_containerfile, strlen(runner_containerfile), 0) > 0 &&
	       ask_engine((const char *[]){ plan->engine, "build",
					    plan->rebuilds_image ? "--no-cache" : "--rm", "--tag",
					    plan->image, "-", NULL },
			  recipe, STDERR_FILENO, STDERR_FILENO);
}

int container_prepare_image(const struct plan *plan, char **id, struct error *err)
{
	bool is_runner = strcmp(plan->image, RUNNER_IMAGE) == 0;

	*id = is_runner && plan->rebuilds_image ? NULL : id_of_image(plan);
	if (!*id &&
	    (is_runner ? build_runner(plan)
		       : ask_engine((const char *[]){ plan->engine, "pull", plan->image, NULL }, -1,
				    STDERR_FILENO, STDERR_FILENO)))
		*id = id_of_image(plan);
	return *id ? 0
		   : error_set(err, -ENOENT, "%s could not %s the image %s; see what it said above",
			       plan->engine, is_runner ? "build" : "find or pull", plan->image);
}

static char *cpu_list(const uint32_t *cpus, size_t count)
{
	char *list = xstrdup("--cpuset-cpus=");

	for (size_t i = 0; i < count; i++) {
		scoped(memory) char *cpu = string_printf(i ? ",%u" : "%u", cpus[i]);

		list = reconcat(list, list, cpu, NULL);
	}
	return list;
}

/* The parent cgroup has the memory limit too. It outlives the container, and keeps its figures. */
word_vec container_command(const struct plan *plan, const struct setting *setting, const char *name,
			   const char *parent, const uint32_t *cpus, char *const *command)
{
	word_vec words = {};

	words_add_copies(&words, plan->engine,
			 is_podman(plan) ? "--cgroup-manager=cgroupfs" : NULL);
	words_add_copies(&words, "run", "--rm", "--network=host", "--name", name);
	words_add(&words, concat("--cgroup-parent=", parent, NULL));
	/* Loaders' workers and NCCL need more than the default 64 MB. --memory still binds it. */
	words_add(&words,
		  string_printf("--shm-size=%ld", sysconf(_SC_PHYS_PAGES) / 2 * getpagesize()));
	words_add(&words, cpu_list(cpus, setting->cpus));
	if (setting->memory_bytes) {
		words_add(&words, string_printf("--memory=%lu", setting->memory_bytes));
		words_add(&words, string_printf("--memory-swap=%lu", setting->memory_bytes));
	}
	if (setting->gpu == GPU_ON && access("/dev/nvidiactl", F_OK) == 0)
		words_add_copies(&words,
				 is_podman(plan) ? "--device=nvidia.com/gpu=all" : "--gpus=all");
	else if (setting->gpu == GPU_ON)
		words_add_copies(&words, "--device=/dev/dri",
				 access("/dev/kfd", F_OK) == 0 ? "--device=/dev/kfd" : NULL);
	else
		words_add_copies(&words, "--env=NVIDIA_VISIBLE_DEVICES=void");
	if (plan->weights) {
		words_add(&words, concat("--volume=", plan->weights, ":/weights:ro", NULL));
		/* Under SELinux, the other way to read them is to relabel the user's files. */
		words_add_copies(&words, "--security-opt=label=disable");
	} else if (plan->model) {
		words_add_copies(&words, "--volume=opscope-models:/root/.cache/huggingface");
	}
	vec_for_each(argument, &plan->engine_arguments)
		words_add(&words, setting_fill(setting, plan, *argument));
	words_add_copies(&words, plan->image);
	while (*command)
		words_add_copies(&words, *command++);
	return words;
}

/* Podman's rm would first wait for it to stop, and before version 4 cannot be told not to. */
void container_remove(const struct plan *plan, const char *name)
{
	if (!plan->engine)
		return;
	if (is_podman(plan))
		ask_engine((const char *[]){ plan->engine, "kill", name, NULL }, -1, -1, -1);
	ask_engine((const char *[]){ plan->engine, "rm", "--force", name, NULL }, -1, -1, -1);
}
