/*
 * For a sweep. Hooks a packet socket on loopback, and keeps nothing. Sends the time, direction and
 * size of each TCP packet of one port through a ring of its own.
 */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "packet_event.h"

#define TCP 6
#define IPV6_HEADER_BYTES 40

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4 << 20);
} packets SEC(".maps");

const volatile __u16 server_port = 0;
__u64 lost_packets;

/* Returning 0 drops the socket's copy of the packet. No payload is read. */
SEC("socket")
int on_packet(struct __sk_buff *packet)
{
	__u32 is_ipv6 = packet->protocol == bpf_htons(ETH_P_IPV6), tcp_at;
	struct packet_event event = {};
	__u8 ip[10], tcp[14];
	__u16 from, to;

	if (packet->pkt_type == PACKET_OUTGOING ||
	    (!is_ipv6 && packet->protocol != bpf_htons(ETH_P_IP)) ||
	    bpf_skb_load_bytes(packet, 0, ip, sizeof(ip)))
		return 0;
	tcp_at = is_ipv6 ? IPV6_HEADER_BYTES : (ip[0] & 15) * 4;
	if ((is_ipv6 ? ip[6] : ip[9]) != TCP ||
	    bpf_skb_load_bytes(packet, tcp_at, tcp, sizeof(tcp)))
		return 0;
	from = tcp[0] << 8 | tcp[1];
	to = tcp[2] << 8 | tcp[3];
	if (from != server_port && to != server_port)
		return 0;
	event = (struct packet_event){ .time_ns = bpf_ktime_get_ns(),
				       .payload_bytes = packet->len - tcp_at - (tcp[12] >> 4) * 4,
				       .client_port = to == server_port ? from : to,
				       .is_from_server = to != server_port };
	if (bpf_ringbuf_output(&packets, &event, sizeof(event), BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(&lost_packets, 1);
	return 0;
}
