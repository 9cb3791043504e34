#include "view/peer.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/util.h"

/* The fields of a row of /proc/net/tcp, after its addresses and state, that come before the uid. */
#define FIELDS_BEFORE_UID 3

/* A socket that has been closed is listed as root's, so only an established one counts. */
bool peer_is_own_user(int socket)
{
	scoped(file) FILE *table = fopen("/proc/net/tcp", "re");
	struct sockaddr_in ours = {}, theirs = {};
	char wanted[64], row[512];

	if (!table || getsockname(socket, (void *)&ours, &(socklen_t){ sizeof(ours) }) != 0 ||
	    getpeername(socket, (void *)&theirs, &(socklen_t){ sizeof(theirs) }) != 0)
		return false;
	snprintf(wanted, sizeof(wanted), ": %08X:%04X %08X:%04X %02X ", theirs.sin_addr.s_addr,
		 ntohs(theirs.sin_port), ours.sin_addr.s_addr, ntohs(ours.sin_port),
		 TCP_ESTABLISHED);
	while (fgets(row, sizeof(row), table)) {
		char *field = strstr(row, wanted), *rest;

		if (!field)
			continue;
		field = strtok_r(field + strlen(wanted), " ", &rest);
		for (int i = 0; field && i < FIELDS_BEFORE_UID; i++)
			field = strtok_r(NULL, " ", &rest);
		return field && strtoul(field, NULL, 10) == geteuid();
	}
	return false;
}
