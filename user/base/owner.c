#include "base/owner.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

bool owner_from_sudo(struct owner *owner)
{
	const char *uid = getenv("SUDO_UID"), *gid = getenv("SUDO_GID");

	if (geteuid() != 0 || !uid || !gid)
		return false;
	owner->uid = strtoul(uid, NULL, 10);
	owner->gid = strtoul(gid, NULL, 10);
	return owner->uid != 0;
}

void owner_give(int fd)
{
	struct owner owner;

	if (owner_from_sudo(&owner))
		(void)!fchown(fd, owner.uid, owner.gid);
}

/* sudo has pointed these at root, and a program looks for its caches under HOME. */
bool owner_become(const struct owner *owner)
{
	const struct passwd *account = getpwuid(owner->uid);

	if (account) {
		setenv("HOME", account->pw_dir, true);
		setenv("USER", account->pw_name, true);
		setenv("LOGNAME", account->pw_name, true);
	}
	return (account ? initgroups(account->pw_name, owner->gid) : setgroups(0, NULL)) == 0 &&
	       setgid(owner->gid) == 0 && setuid(owner->uid) == 0;
}
