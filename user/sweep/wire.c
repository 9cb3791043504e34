#include "sweep/wire.h"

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

static void finish(struct wire *wire, struct exchange *exchange)
{
	if (exchange->first_in_ns && exchange->last_out_ns)
		vec_push(&wire->times_ms,
			 (double)(exchange->last_out_ns - exchange->first_in_ns) / NS_PER_MS);
	*exchange = (struct exchange){};
}

/* A connection takes turns, so data from the client after an answer begins the next request. */
static int take_packet(void *context, void *data, size_t size_bytes)
{
	const struct packet_event *packet = data;
	struct wire *wire = context;
	struct exchange *exchange =
		table_get(&wire->exchanges, &packet->client_port, struct exchange);

	wire->packets[packet->is_from_server]++;
	wire->bytes[packet->is_from_server] += packet->payload_bytes;
	if (!packet->payload_bytes)
		return 0;
	if (!packet->is_from_server && exchange->last_out_ns)
		finish(wire, exchange);
	if (packet->is_from_server)
		exchange->last_out_ns = packet->time_ns;
	else
		exchange->first_in_ns = exchange->first_in_ns ?: packet->time_ns;
	return 0;
}

/* The socket is bound last, so that it gets no packet before it has its filter. */
void wire_open(struct wire *wire, uint16_t port)
{
	struct sockaddr_ll loopback = { AF_PACKET, htons(ETH_P_ALL), (int)if_nametoindex("lo") };
	int program;

	libbpf_set_print(NULL);
	*wire = (struct wire){ packets_bpf__open(),
			       .socket = socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC, 0) };
	if (!wire->bpf)
		return;
	wire->bpf->rodata->server_port = port;
	program = packets_bpf__load(wire->bpf) == 0 ? bpf_program__fd(wire->bpf->progs.on_packet)
						    : -1;
	if (setsockopt(wire->socket, SOL_SOCKET, SO_ATTACH_BPF, &program, sizeof(program)) == 0 &&
	    bind(wire->socket, (void *)&loopback, sizeof(loopback)) == 0)
		wire->ring = ring_buffer__new(bpf_map__fd(wire->bpf->maps.packets), take_packet,
					      wire, NULL);
}

void wire_drain(struct wire *wire)
{
	if (wire->ring)
		ring_buffer__consume(wire->ring);
}

void wire_report(struct wire *wire, size_t requests, cJSON *result)
{
	wire_drain(wire);
	table_for_each(struct exchange, exchange, &wire->exchanges)
		finish(wire, exchange);
	if (!wire->ring || wire->bpf->bss->lost_packets || wire->times_ms.count != requests)
		return;
	sample_sort(&wire->times_ms);
	result_set(result, "socket_p50_ms", sample_percentile(&wire->times_ms, 50).value);
	result_set(result, "socket_p99_ms", sample_percentile(&wire->times_ms, 99).value);
	result_set(result, "bytes_in_per_request", wire->bytes[0] / (double)requests);
	result_set(result, "bytes_out_per_request", wire->bytes[1] / (double)requests);
	result_set(result, "packets_in_per_request", wire->packets[0] / (double)requests);
	result_set(result, "packets_out_per_request", wire->packets[1] / (double)requests);
}

void wire_cleanup(struct wire *wire)
{
	if (!wire->bpf)
		return;
	ring_buffer__free(wire->ring);
	fd_cleanup(&wire->socket);
	packets_bpf__destroy(wire->bpf);
	table_clear(&wire->exchanges);
	vec_free(&wire->times_ms);
}
