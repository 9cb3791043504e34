#include "sweep/packets.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>

#include "packet_event.h"

#include "packets.skel.h"

struct exchange {
	uint64_t first_in_ns;
	uint64_t last_out_ns;
};

static void finish(struct packet_timing *timing, struct exchange *exchange)
{
	if (exchange->first_in_ns && exchange->last_out_ns)
		vec_push(&timing->times_ms,
			 (double)(exchange->last_out_ns - exchange->first_in_ns) / NS_PER_MS);
	*exchange = (struct exchange){};
}

/* A connection takes turns, so data from the client after an answer begins the next request. */
static int take_packet(void *context, void *data, size_t size_bytes)
{
	const struct packet_event *packet = data;
	struct packet_timing *timing = context;
	struct exchange *exchange =
		table_get(&timing->exchanges, &packet->client_port, struct exchange);

	timing->packets[packet->is_from_server]++;
	timing->bytes[packet->is_from_server] += packet->payload_bytes;
	if (!packet->payload_bytes)
		return 0;
	if (!packet->is_from_server && exchange->last_out_ns)
		finish(timing, exchange);
	if (packet->is_from_server)
		exchange->last_out_ns = packet->time_ns;
	else if (!exchange->first_in_ns)
		exchange->first_in_ns = packet->time_ns;
	return 0;
}

/* The socket is bound last, so that it gets no packet before it has its filter. */
void packet_timing_open(struct packet_timing *timing, uint16_t port)
{
	struct sockaddr_ll loopback = { AF_PACKET, htons(ETH_P_ALL), (int)if_nametoindex("lo") };
	int program;

	libbpf_set_print(NULL);
	*timing =
		(struct packet_timing){ packets_bpf__open(),
					.socket = socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC, 0) };
	if (!timing->bpf)
		return;
	timing->bpf->rodata->server_port = port;
	program = packets_bpf__load(timing->bpf) == 0
			  ? bpf_program__fd(timing->bpf->progs.on_packet)
			  : -1;
	if (setsockopt(timing->socket, SOL_SOCKET, SO_ATTACH_BPF, &program, sizeof(program)) == 0 &&
	    bind(timing->socket, (void *)&loopback, sizeof(loopback)) == 0)
		timing->ring = ring_buffer__new(bpf_map__fd(timing->bpf->maps.packets), take_packet,
						timing, NULL);
}

void packet_timing_drain(struct packet_timing *timing)
{
	if (timing->ring)
		ring_buffer__consume(timing->ring);
}

void packet_timing_report(struct packet_timing *timing, size_t requests, cJSON *result)
{
	packet_timing_drain(timing);
	table_for_each(struct exchange, exchange, &timing->exchanges)
		finish(timing, exchange);
	if (!timing->ring || timing->bpf->bss->lost_packets || timing->times_ms.count != requests)
		return;
	sample_sort(&timing->times_ms);
	result_set(result, "socket_p50_ms", sample_percentile(&timing->times_ms, 50).value);
	result_set(result, "socket_p99_ms", sample_percentile(&timing->times_ms, 99).value);
	result_set(result, "bytes_in_per_request", timing->bytes[0] / (double)requests);
	result_set(result, "bytes_out_per_request", timing->bytes[1] / (double)requests);
	result_set(result, "packets_in_per_request", timing->packets[0] / (double)requests);
	result_set(result, "packets_out_per_request", timing->packets[1] / (double)requests);
}

void packet_timing_cleanup(struct packet_timing *timing)
{
	if (!timing->bpf)
		return;
	ring_buffer__free(timing->ring);
	fd_cleanup(&timing->socket);
	packets_bpf__destroy(timing->bpf);
	table_clear(&timing->exchanges);
	vec_free(&timing->times_ms);
}
