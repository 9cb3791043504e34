/* What bpf/packets.bpf.c sends. */
#pragma once

#include <linux/types.h>

struct packet_event {
	__u64 time_ns;
	__u32 payload_bytes;
	__u16 client_port;
	__u16 is_from_server;
};
