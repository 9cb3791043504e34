#include "base/owner.h"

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
