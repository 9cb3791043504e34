#include "base/output.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/place.h"
#include "base/spawn.h"

#define OWN_DESCRIPTORS "/proc/self/fd"

/* A committer's answer. */
struct outcome {
	int result;
	struct error err;
};

static mode_t current_umask(void)
{
	mode_t mask = umask(0077);

	umask(mask);
	return mask;
}

static char *sibling_of(const char *path, const char *name)
{
	return string_printf("%.*s%s", (int)(lbasename(path) - path), path, name);
}

static char *new_draft_path(const char *path)
{
	scoped(memory) char *name = string_printf(".opscope-%08x%08x", arc4random(), arc4random());

	return sibling_of(path, name);
}

/* The message describes errno. */
static int cannot_write(const char *path, const struct owner_rights *rights, const char *remedy,
			struct error *err)
{
	if (rights->are_taken && (errno == EACCES || errno == EPERM))
		remedy = PLACE_REMEDY;
	else if (errno == ENOSPC || errno == EDQUOT)
		remedy = "free some space, or write it elsewhere";
	return error_set(err, -errno, "cannot write %s: %m; %s", path, remedy);
}

/* A stream may be at the end of a link, which only the user follows. */
static struct place enter_stream(const char *path)
{
	struct place place = place_enter(path);
	struct stat status;

	if (!place.is_roots ||
	    fstatat(place.directory, place.name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
	    !S_ISLNK(status.st_mode))
		return place;
	place_cleanup(&place);
	return (struct place){ false, AT_FDCWD, path, owner_rights_take_if(true) };
}

/* 0 if there is no such file. */
static mode_t type_at(const struct place *place)
{
	struct stat status = {};

	fstatat(place->directory, place->name, &status, 0);
	return status.st_mode & S_IFMT;
}

/* /dev/stdout may lead to a regular file, and is still no name to replace. */
bool output_is_stream(const char *path)
{
	scoped(place) struct place place = enter_stream(path);
	mode_t type = type_at(&place);

	return strcmp(path, "-") == 0 || starts_with(path, "/dev/std") ||
	       starts_with(path, "/dev/fd/") || starts_with(path, "/proc/") ||
	       (type && type != S_IFREG && type != S_IFDIR);
}

/* Foresees the failures of the commit, which may be hours away. Sets errno. */
static bool can_replace(const struct place *place, const char *directory)
{
	struct stat file, parent;
	uid_t user = geteuid();

	if (fstatat(place->directory, place->name, &file, AT_SYMLINK_NOFOLLOW) != 0)
		return errno == ENOENT;
	if (user == 0 || file.st_uid == user ||
	    fstatat(place->directory, directory, &parent, 0) != 0 || !(parent.st_mode & S_ISVTX) ||
	    parent.st_uid == user)
		return true;
	errno = EPERM;
	return false;
}

/* A draft without a name leaves nothing behind, however we end. NFS and FAT have no such files. */
static int open_draft(const struct place *place, const char *directory, char **draft_path)
{
	int fd = openat(place->directory, directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

	if (fd >= 0 && eaccess("/proc/self", F_OK) == 0)
		return fd;
	fd_cleanup(&fd);
	*draft_path = new_draft_path(place->name);
	return openat(place->directory, *draft_path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
}

int output_create(struct output *output, const char *path, mode_t mode, struct error *err)
{
	WITH_PLACE(place, path);
	scoped(memory) char *directory = sibling_of(place.name, ".");
	scoped(memory) char *draft_path = NULL;
	int fd;

	if (!*path)
		return error_set(err, -EINVAL, "an output file's name is empty; give it a name");
	if (type_at(&place) == S_IFDIR || !*lbasename(path))
		return error_set(err, -EINVAL,
				 "cannot write %s: it is a directory; name a regular file", path);
	fd = can_replace(&place, directory) ? open_draft(&place, directory, &draft_path) : -1;
	if (fd < 0)
		return cannot_write(path, &place.rights,
				    "choose a directory that exists and is writable", err);
	/* Some file systems have no modes, and the file serves just as well there. */
	fchmod(fd, mode & ~current_umask());
	owner_give(fd);
	*output = (struct output){ .fd = fd,
				   .path = xstrdup(path),
				   .is_draft = true,
				   .draft_path = draft_path ? xstrdup(draft_path) : NULL,
				   .is_roots = place.is_roots,
				   .directory = fd_take(&place.directory) };
	output->name = output->path + (place.name - path);
	return 0;
}

static int inherited_fd(const char *path)
{
	return strcmp(path, "-") == 0 ? STDOUT_FILENO : owner_inherited_fd(path);
}

int output_check_stream(const char *path, struct error *err)
{
	scoped(place) struct place place = enter_stream(path);

	if (inherited_fd(path) >= 0 ||
	    faccessat(place.directory, place.name, W_OK, AT_EACCESS) == 0)
		return 0;
	return cannot_write(path, &place.rights, "name a regular file", err);
}

int output_open_stream(struct output *output, const char *path, bool waits, struct error *err)
{
	scoped(place) struct place place = enter_stream(path);
	int inherited = inherited_fd(path), fd;

	if (inherited >= 0)
		fd = fcntl(inherited, F_DUPFD_CLOEXEC, 0);
	else
		fd = place_open(&place, O_WRONLY | O_NOCTTY | (waits ? 0 : O_NONBLOCK));
	if (fd < 0 && errno == ENXIO && type_at(&place) == S_IFIFO)
		return error_set(err, -EAGAIN,
				 "cannot write %s: nothing reads that FIFO; start its reader first",
				 path);
	if (fd < 0)
		return cannot_write(path, &place.rights, "name a regular file", err);
	/* This also clears O_NONBLOCK. */
	if (inherited < 0)
		fcntl(fd, F_SETFL, O_APPEND);
	*output = (struct output){
		.fd = fd, .path = xstrdup(strcmp(path, "-") == 0 ? "standard output" : path)
	};
	return 0;
}

int output_create_or_stream(struct output *output, const char *path, mode_t mode, struct error *err)
{
	if (output_is_stream(path))
		return output_open_stream(output, path, true, err);
	return output_create(output, path, mode, err);
}

static int move(const struct output *output, const char *from, const char *to)
{
	return renameat(output->directory, from, output->directory, to);
}

static bool is_there(const struct output *output, const char *name, struct stat *status)
{
	return fstatat(output->directory, name, status, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool name_draft(struct output *output)
{
	scoped(memory) char *link = string_printf(OWN_DESCRIPTORS "/%d", output->fd);

	if (output->draft_path)
		return true;
	output->draft_path = new_draft_path(output->name);
	return linkat(AT_FDCWD, link, output->directory, output->draft_path, AT_SYMLINK_FOLLOW) ==
	       0;
}

/* The parked file has a fixed name, so that recorders that are killed leave at most one. */
static bool keep_previous(struct output *output)
{
	scoped(memory) char *old_path = concat(output->name, ".old", NULL);
	scoped(memory) char *parked_name = concat(".", lbasename(output->name), ".older", NULL);
	scoped(memory) char *parked_path = sibling_of(output->name, parked_name);
	struct stat status;

	if (!is_there(output, output->name, &status))
		return errno == ENOENT;
	if (is_there(output, old_path, &status) && !S_ISDIR(status.st_mode) &&
	    move(output, old_path, parked_path) == 0)
		output->parked_path = xstrdup(parked_path);
	output->has_previous = move(output, output->name, old_path) == 0;
	return output->has_previous;
}

/* After keep_previous(), whether or not that succeeded. */
static void put_previous_back(struct output *output)
{
	scoped(memory) char *old_path = concat(output->name, ".old", NULL);

	if ((!output->has_previous || move(output, old_path, output->name) == 0) &&
	    output->parked_path)
		move(output, output->parked_path, old_path);
	free(output->parked_path);
	output->parked_path = NULL;
	output->has_previous = false;
}

static int commit(struct output *output, bool keep_old, struct error *err)
{
	WITH_OWNER_RIGHTS_IF(!output->is_roots);
	int result = 0;

	if (!name_draft(output))
		return cannot_write(output->path, &rights, "keep its directory in place", err);
	if (keep_old && !keep_previous(output))
		result = error_set(err, -errno,
				   "cannot keep the previous %s as %s.old: %m; move it away",
				   output->path, output->path);
	else if (move(output, output->draft_path, output->name) != 0)
		result = cannot_write(output->path, &rights, "choose another name", err);
	if (result) {
		put_previous_back(output);
		return result;
	}
	free(output->draft_path);
	output->draft_path = NULL;
	output->is_draft = false;
	return 0;
}

/* The committer. It closes every other descriptor, and exits when its parent closes the socket. */
__attribute__((noreturn)) static void serve_commit(struct output *output, int socket)
{
	int *kept[] = { &socket, &output->fd, &output->directory };
	const int count = ARRAY_SIZE(kept);
	struct outcome outcome = {};
	sigset_t all;
	char keep_old;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	for (int i = 0; i < count; i++)
		*kept[i] = fcntl(*kept[i], F_DUPFD, count);
	for (int i = 0; i < count; i++)
		*kept[i] = dup2(*kept[i], i);
	closefrom(count);
	if (recv(socket, &keep_old, sizeof(keep_old), 0) > 0) {
		outcome.result = commit(output, keep_old, &outcome.err);
		send(socket, &outcome, sizeof(outcome), 0);
	}
	output_cleanup(output);
	_exit(EXIT_SUCCESS);
}

int output_start_committer(struct output *output, struct error *err)
{
	pid_t child;

	if (!output->is_roots || !output->is_draft)
		return 0;
	child = spawn_with_socket(SOCK_SEQPACKET, &output->committer_socket, err);
	if (child < 0)
		return child;
	if (child == 0)
		serve_commit(output, output->committer_socket);
	output->committer = child;
	return 0;
}

static int ask_committer(struct output *output, char keep_old, struct error *err)
{
	struct outcome outcome;

	if (send(output->committer_socket, &keep_old, sizeof(keep_old), MSG_NOSIGNAL) <= 0 ||
	    recv(output->committer_socket, &outcome, sizeof(outcome), 0) <= 0)
		return error_set(err, -ECHILD,
				 "cannot write %s: the process that was to put it in place has "
				 "died; run the command again",
				 output->path);
	if (outcome.result)
		*err = outcome.err;
	else
		output->is_draft = false;
	return outcome.result;
}

int output_commit(struct output *output, bool keep_old, struct error *err)
{
	if (!output->is_draft)
		return 0;
	return output->committer ? ask_committer(output, (char)keep_old, err)
				 : commit(output, keep_old, err);
}

bool output_retract(struct output *output)
{
	WITH_OWNER_RIGHTS_IF(!output->is_roots);
	scoped(memory) char *partial_path = concat(output->name, ".partial", NULL);

	if (!output->has_previous || !output_is_in_place(output) ||
	    move(output, output->name, partial_path) != 0)
		return false;
	put_previous_back(output);
	return true;
}

void output_settle(struct output *output)
{
	WITH_OWNER_RIGHTS_IF(!output->is_roots);

	if (output->parked_path)
		unlinkat(output->directory, output->parked_path, 0);
	free(output->parked_path);
	output->parked_path = NULL;
	output->has_previous = false;
}

bool output_is_in_place(const struct output *output)
{
	WITH_OWNER_RIGHTS_IF(!output->is_roots);
	struct stat ours, named;

	return fstat(output->fd, &ours) == 0 &&
	       fstatat(output->directory, output->name, &named, 0) == 0 &&
	       ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

int output_restore(struct output *output, struct error *err)
{
	WITH_OWNER_RIGHTS_IF(!output->is_roots);
	struct output copy = {};
	struct stat status;
	off_t offset = 0;
	int result;

	if (is_there(output, output->name, &status))
		return error_set(err, -EEXIST,
				 "cannot write %s: another file has replaced it; choose a name "
				 "that nothing else writes",
				 output->path);
	fstat(output->fd, &status);
	result = output_create(&copy, output->path, status.st_mode & ACCESSPERMS, err);
	while (!result && offset < status.st_size) {
		if (sendfile(copy.fd, output->fd, &offset, status.st_size - offset) <= 0)
			result = cannot_write(output->path, &rights, "write it elsewhere", err);
	}
	if (!result)
		result = output_commit(&copy, false, err);
	output_cleanup(result ? &copy : output);
	if (!result)
		*output = copy;
	return result;
}

void output_cleanup(struct output *output)
{
	WITH_OWNER_RIGHTS_IF(!output->is_roots);

	if (!output->path)
		return;
	output_settle(output);
	if (output->committer) {
		close(output->committer_socket);
		waitpid(output->committer, NULL, 0);
	} else if (output->draft_path) {
		unlinkat(output->directory, output->draft_path, 0);
	}
	if (output->is_roots)
		close(output->directory);
	close(output->fd);
	free(output->draft_path);
	free(output->path);
	*output = (struct output){};
}
