#include "base/owner.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/spawn.h"
#include "base/vec.h"

#define UNCHANGED (-1)
#define RENDERED_FD 3

struct groups {
	gid_t *ids;
	int count;
};

/* Constant once owner_init() has returned. A lookup of groups can take a trip to a server. */
static struct {
	struct owner user; /* 0 without sudo */
	struct groups user_groups;
	gid_t root_gid;
	struct groups root_groups;
} accounts;

static bool parse_id(const char *text, uint32_t *id)
{
	unsigned long value;

	if (!text || !*text || text[strspn(text, "0123456789")])
		return false;
	value = strtoul(text, NULL, 10);
	*id = value;
	return value < UINT32_MAX;
}

static struct groups groups_of(const struct owner *owner)
{
	const struct passwd *account = getpwuid(owner->uid);
	struct groups groups = {};

	while (account && getgrouplist(account->pw_name, owner->gid, groups.ids, &groups.count) < 0)
		groups.ids = xrealloc(groups.ids, groups.count * sizeof(gid_t));
	return groups;
}

/* These are raw system calls, since libc's wrappers would change every thread. */
static bool switch_to_user(void)
{
	return syscall(SYS_setgroups, accounts.user_groups.count, accounts.user_groups.ids) == 0 &&
	       syscall(SYS_setresgid, UNCHANGED, accounts.user.gid, UNCHANGED) == 0 &&
	       syscall(SYS_setresuid, UNCHANGED, accounts.user.uid, UNCHANGED) == 0;
}

static bool switch_to_root(void)
{
	return syscall(SYS_setresuid, UNCHANGED, 0, UNCHANGED) == 0 &&
	       syscall(SYS_setresgid, UNCHANGED, accounts.root_gid, UNCHANGED) == 0 &&
	       syscall(SYS_setgroups, accounts.root_groups.count, accounts.root_groups.ids) == 0;
}

int owner_init(struct error *err)
{
	const char *uid = getenv("SUDO_UID");
	int parent_death_signal = 0;

	if (geteuid() != 0 || !uid || !*uid || strcmp(uid, "0") == 0)
		return 0;
	if (!parse_id(uid, &accounts.user.uid) || !parse_id(getenv("SUDO_GID"), &accounts.user.gid))
		return error_set(err, -EINVAL,
				 "SUDO_UID and SUDO_GID are not the numbers of a user and a group; "
				 "let sudo set them, or unset SUDO_UID");
	accounts.user_groups = groups_of(&accounts.user);
	accounts.root_gid = getegid();
	accounts.root_groups.ids = xcalloc(getgroups(0, NULL) + 1, sizeof(gid_t));
	accounts.root_groups.count = getgroups(getgroups(0, NULL), accounts.root_groups.ids);
	prctl(PR_GET_PDEATHSIG, &parent_death_signal);
	if (!switch_to_user() || !switch_to_root())
		return error_set(err, -errno,
				 "cannot act as user %u, who ran sudo: %m; allow CAP_SETUID and "
				 "CAP_SETGID, or unset SUDO_UID",
				 accounts.user.uid);
	prctl(PR_SET_PDEATHSIG, parent_death_signal);
	return 0;
}

const struct owner *owner_of_sudo(void)
{
	return accounts.user.uid != 0 && geteuid() == 0 ? &accounts.user : NULL;
}

/* sudo has pointed the variables at root, and a program looks for its caches under HOME. */
bool owner_become(void)
{
	const struct owner *owner = owner_of_sudo();
	const struct passwd *account = owner ? getpwuid(owner->uid) : NULL;

	if (!owner)
		return true;
	if (account) {
		setenv("HOME", account->pw_dir, true);
		setenv("USER", account->pw_name, true);
		setenv("LOGNAME", account->pw_name, true);
	}
	return setgroups(accounts.user_groups.count, accounts.user_groups.ids) == 0 &&
	       setgid(owner->gid) == 0 && setuid(owner->uid) == 0;
}

/* owner_init() has seen these calls work. Going on with the wrong rights is never safe. */
static void require(bool has_switched)
{
	if (has_switched)
		return;
	fprintf(stderr, "opscope: cannot switch between root and user %u: %m\n", accounts.user.uid);
	_exit(EXIT_FAILURE);
}

void owner_drop_root(void)
{
	require(owner_become());
}

/* Some file systems have no owners, and the file serves just as well there. */
void owner_give(int fd)
{
	if (owner_of_sudo())
		(void)!fchown(fd, accounts.user.uid, accounts.user.gid);
}

struct owner_rights owner_rights_take_if(bool is_wanted)
{
	struct owner_rights rights = { is_wanted && owner_of_sudo() };

	if (rights.are_taken) {
		prctl(PR_GET_PDEATHSIG, &rights.parent_death_signal);
		require(switch_to_user());
	}
	return rights;
}

void owner_rights_cleanup(struct owner_rights *rights)
{
	int failure = errno;

	if (!rights->are_taken)
		return;
	require(switch_to_root());
	/* The kernel clears it whenever the ids change. */
	prctl(PR_SET_PDEATHSIG, rights->parent_death_signal);
	errno = failure;
}

int owner_inherited_fd(const char *path)
{
	static const char *const standard[] = { "/dev/stdin", "/dev/stdout", "/dev/stderr" };
	uint32_t fd = UINT32_MAX;

	for (size_t i = 0; i < ARRAY_SIZE(standard); i++) {
		if (strcmp(path, standard[i]) == 0)
			fd = i;
	}
	if (starts_with(path, "/dev/fd/") || starts_with(path, "/proc/self/fd/"))
		parse_id(strstr(path, "/fd/") + strlen("/fd/"), &fd);
	/* Every descriptor that we open ourselves is closed on exec. */
	return fd <= INT_MAX && fcntl((int)fd, F_GETFD) == 0 ? (int)fd : -1;
}

__attribute__((noreturn)) static void render_in_child(int input_fd, int fd,
						      void (*write)(FILE *out, const void *context),
						      const void *context)
{
	FILE *out;

	if (input_fd >= 0)
		dup2(input_fd, STDIN_FILENO);
	dup2(fd, RENDERED_FD);
	closefrom(RENDERED_FD + 1);
	owner_drop_root();
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	out = fdopen(RENDERED_FD, "w");
	if (out)
		write(out, context);
	_exit(out && fclose(out) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

char *owner_render(void (*write)(FILE *out, const void *context), const void *context, int input_fd,
		   int stop_fd)
{
	scoped(vec) vec(char) text = {};
	scoped(fd) int socket = -1;
	pid_t child = spawn_with_socket(SOCK_STREAM, &socket, &(struct error){});
	int status = -1;
	char block[4096];

	if (child < 0)
		return NULL;
	if (child == 0)
		render_in_child(input_fd, socket, write, context);
	for (ssize_t size_bytes = 1; size_bytes > 0;) {
		struct pollfd fds[] = { { socket, POLLIN }, { stop_fd, POLLIN } };

		poll(fds, ARRAY_SIZE(fds), -1);
		if (fds[1].revents)
			kill(child, SIGKILL);
		size_bytes = read(socket, block, sizeof(block));
		if (size_bytes > 0)
			vec_append(&text, block, size_bytes);
	}
	close(fd_take(&socket));
	waitpid(child, &status, 0);
	vec_push(&text, '\0');
	return status == 0 ? xstrdup(text.items) : NULL;
}
