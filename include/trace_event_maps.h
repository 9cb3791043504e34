/* What the keeper shares with the programs on a kernel without uprobe_multi. See bpf/cookie.h. */
#pragma once

#include <linux/types.h>

#define MAX_EVENT_LINKS 32768

/* The key of a link's base cookie. */
struct event_link_key {
	__u32 event; /* the keeper's number for a trace event */
	__u32 pid;   /* or 0 for every process */
};
