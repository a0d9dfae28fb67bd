/* A subtask encodes each row as a datagram, and hands it to its queue. Rows that the queue has no
 * room for stay with the engine, and so do all while the next hop does not answer ARP. */
#include "dataplane/clock.h"
#include "dataplane/log.h"
#include "operators/connectors/dpdk/dpdk.h"

/* A wait for an ARP answer that is shorter than this is not worth a line in the log. */
#define QUIET_WAIT_NS NS_PER_SECOND

struct dpdk_sink {
    struct bytes encoded;
    int64_t waiting_since_ns; /* for that answer */
    bool told_of_silence;
};

static uint32_t own_queue(const struct op *op)
{
    return op->subtask % port_queue_count(((const struct dpdk_stage *)op->stage->shared)->port);
}

static uint64_t resolve(const struct op *op)
{
    const struct dpdk_stage *shared = op->stage->shared;
    return port_resolve(shared->port, own_queue(op), shared->neighbour, operator_now_ns(op));
}

static enum poll_result sink_poll(struct op *op)
{
    struct dpdk_port *port = ((const struct dpdk_stage *)op->stage->shared)->port;
    /* The answer may come on the queue of a subtask that has finished. */
    bool polls_all = !resolve(op);
    for (uint32_t queue = polls_all ? 0 : op->subtask; queue < port_queue_count(port);
         queue += polls_all ? 1 : op->stage->parallelism)
        port_poll(port, queue, operator_now_ns(op));
    return POLL_DONE;
}

static uint32_t await_answer(struct op *op)
{
    const struct dpdk_spec *spec = op->spec;
    struct dpdk_sink *sink = op->state;
    if (!sink->waiting_since_ns)
        sink->waiting_since_ns = operator_now_ns(op);
    if (!sink->told_of_silence && operator_now_ns(op) - sink->waiting_since_ns >= QUIET_WAIT_NS) {
        log_warning("table '%s': %s does not answer ARP, so rows wait; check the link, or set "
                    "'gateway' if it is on another network",
                    spec->table->name, ip_text(spec->next_hop_ip).text);
        sink->told_of_silence = true;
    }
    operator_stall(op);
    return 0;
}

static void stop_waiting(struct op *op)
{
    const struct dpdk_spec *spec = op->spec;
    struct dpdk_sink *sink = op->state;
    if (sink->told_of_silence)
        log_info("table '%s': %s answers ARP", spec->table->name, ip_text(spec->next_hop_ip).text);
    sink->waiting_since_ns = 0;
    sink->told_of_silence = false;
}

static uint32_t sink_process(struct op *op, uint32_t input UNUSED, const struct batch *batch)
{
    const struct dpdk_spec *spec = op->spec;
    struct bytes *encoded = &((struct dpdk_sink *)op->state)->encoded;
    struct station to = {resolve(op), spec->destination_ip, spec->udp_port};
    if (!to.mac)
        return await_answer(op);
    if (UNLIKELY(((struct dpdk_sink *)op->state)->waiting_since_ns))
        stop_waiting(op);
    struct error error;
    error_clear(&error);
    struct slice payloads[PORT_BURST];
    uint32_t rows[PORT_BURST], count = 0, row = 0;
    for (encoded->size = 0; row < batch->rows && count < PORT_BURST; row++) {
        size_t start = encoded->size;
        if (!datagram_encode(&spec->encoder, spec->is_text, batch, row, encoded, &error)) {
            table_fail(op, spec->table, "%s", error.text);
            return 0;
        }
        payloads[count].size = encoded->size - start;
        if (payloads[count].size > PACKET_PAYLOAD_LIMIT_BYTES) {
            table_fail(op, spec->table,
                       "a row takes %zu bytes, but a datagram holds %d; shorten it",
                       payloads[count].size, PACKET_PAYLOAD_LIMIT_BYTES);
            return 0;
        }
        rows[count] = row;
        count += encoded->size > start;
    }
    for (uint32_t i = 0; i < count; i++)
        payloads[i].data = i ? payloads[i - 1].data + payloads[i - 1].size : encoded->data;
    struct dpdk_port *port = ((const struct dpdk_stage *)op->stage->shared)->port;
    uint32_t sent = count ? port_send(port, own_queue(op), to, payloads, count) : 0;
    uint32_t done = sent < count ? rows[sent] : row;
    if (done == 0)
        operator_stall(op);
    return done;
}

static void sink_close(struct op *op)
{
    bytes_free(&((struct dpdk_sink *)op->state)->encoded);
}

const struct operator_class DPDK_SINK = {
    .state_size = sizeof(struct dpdk_sink),
    .yields = true,
    .is_sink = true,
    .prepare = dpdk_prepare,
    .process = sink_process,
    .poll = sink_poll,
    .close = sink_close,
    .release = dpdk_release,
};
