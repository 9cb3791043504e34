#include "agent/followed.h"

#include "base/proc.h"

#define MAX_ANCESTORS 4096

bool followed_is_allowed(pid_t pid, const id_vec *named, uid_t user)
{
	struct proc_stat stat;

	if (user && proc_number("Uid:", "/proc/%d/status", pid) == user)
		return true;
	for (int i = 0; i < MAX_ANCESTORS && proc_read_stat(pid, pid, &stat); i++) {
		vec_for_each(each, named) {
			if ((pid_t)*each == pid)
				return true;
		}
		pid = stat.parent;
	}
	return false;
}
