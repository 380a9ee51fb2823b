/* SPDX-License-Identifier: BSD-3-Clause */

/* One side of a test: a memory domain, a worker and an iface. */

#ifndef MONARCH_TEST_ENTITY_H_
#define MONARCH_TEST_ENTITY_H_

#include "registry.h"
#include "scope.h"

class entity;

struct entity_params {
    /* `settings` is "NAME=value NAME=value", without the prefix */
    entity_params(const char *list = "");
    entity_params(const std::string &list);

    entity_params &on(const resource &place);
    entity_params &with_transport(const char *name);

    std::string settings;
    std::string md_name;
    std::string transport;
    std::string device;
    size_t rx_headroom     = 0;
    size_t am_alignment    = 0;
    size_t am_align_offset = 0;
    /* Has the last word on the arguments of uct_iface_open */
    std::function<void(uct_iface_params_t &)> adjust;
};

/* What a peer needs to connect. `ep` is empty unless it names an endpoint. */
struct address {
    bytes device;
    bytes iface;
    bytes ep;
};

class endpoint : public owned
{
public:
    endpoint(entity &parent, uct_ep_h ep);

    address get_address() const;
    ucs_status_t connect_to_ep(const address &peer);
    bool is_connected_to(const address &peer) const;

    /* Wait for the error handler, and take what it was given. */
    ucs_status_t wait_error(where at = {});
    /* The same with keepalives, for one that may have nothing in flight. */
    ucs_status_t check_until_error(where at = {});

    /* Try a message, which must end in an error either way, and return that. */
    ucs_status_t first_error(where at = {});

    /* Purges its pending requests first. */
    void destroy();
    void tear_down(stage now) override;

    entity &owner;
    uct_ep_h handle;
    /* The other end of a pair in this process */
    endpoint *partner = nullptr;
    /* One that is still here at the end fails the test, unless `may_fail` */
    std::vector<ucs_status_t> errors;
    bool may_fail = false;
    std::function<void(ucs_status_t status)> on_error;
    bool excuses_io_error = true; /* its line in the log */
};

/* Memory as its peers name it. */
struct remote_memory {
    remote_memory operator+(size_t offset) const;

    uint64_t address;
    uct_rkey_t rkey;
};

/* Unpack a key, until the test ends. */
uct_rkey_t unpack_key(const bytes &packed);

/* Registered memory, page-aligned, at first zero. */
class buffer : public owned
{
public:
    /* With `fd`, it is that file's content, shared with other processes. */
    buffer(entity &parent, size_t size, unsigned access, int fd);
    ~buffer() override;

    bytes read(size_t offset, size_t count) const;
    void write(size_t offset, const bytes &source);
    uint64_t &word(size_t index);

    uct_iov_t iov(size_t offset, size_t count) const;
    bytes pack_key(unsigned flags = 0) const;
    remote_memory remote();
    void deregister();
    /* Again, after deregister(). */
    ucs_status_t try_register(unsigned access = UCT_MD_MEM_ACCESS_ALL);

    entity &owner;
    uint8_t *data;
    size_t length;
    uct_mem_h memh = UCT_MEM_HANDLE_NULL;

private:
    uct_rkey_t m_rkey = UCT_INVALID_RKEY;
};

class entity : public owned
{
public:
    using am_handler = std::function<ucs_status_t(void *data, size_t length,
                                                  unsigned flags)>;

    /* For a test that expects a refusal; others call open_entity(). */
    ucs_status_t open(const entity_params &params);
    void close_iface();
    /* Ends its endpoints, its iface, its registrations and its domain. */
    void close();

    bool has(uint64_t flags) const;
    void require(uint64_t flags, const char *what) const;

    address get_address() const;
    /* Empty if it is reachable, else the reason. */
    std::string
    why_unreachable(const address &peer, bool same_device = false) const;

    /* To `peer`'s iface, or with NULL one that awaits connect_to_ep(). */
    uct_ep_params_t ep_params(const address *peer, unsigned path) const;
    ucs_status_t
    try_create_ep(const address *peer, unsigned path, endpoint **ep_p);
    endpoint &create_ep(const address *peer = nullptr, unsigned path = 0);

    buffer &
    alloc(size_t length, unsigned access = UCT_MD_MEM_ACCESS_ALL, int fd = -1);

    /* Messages with this id go to `handler`, and no longer to the inbox. */
    void set_handler(uint8_t id, const am_handler &handler);

    unsigned progress();
    void tear_down(stage now) override;

    uct_md_h md           = nullptr;
    uct_worker_h worker   = nullptr;
    uct_iface_h iface     = nullptr;
    uct_md_attr_t md_attr = {};
    uct_iface_attr_t attr = {};
    /* Clear it for a side that does not call progress */
    bool progressing = true;
    std::vector<bytes> inbox[UCT_AM_ID_MAX];
    unsigned streams = 0;

private:
    struct am_slot {
        entity *self;
        uint8_t id;
        am_handler handler;
    };

    ucs_status_t
    open_md(const entity_params &params, std::vector<std::string> &settings);
    ucs_status_t open_iface(const entity_params &params);
    static ucs_status_t
    on_message(void *arg, void *data, size_t length, unsigned flags);
    static ucs_status_t
    on_ep_error(void *arg, uct_ep_h ep, ucs_status_t status);

    ucs_async_context_t *m_async = nullptr;
    uct_iface_config_t *m_config = nullptr;
    am_slot m_slots[UCT_AM_ID_MAX];
    std::vector<endpoint *> m_endpoints;
    std::vector<buffer *> m_buffers;
};

/* Settings with which a peer that is gone is given up soon. */
std::string impatient();

/* Settings with which all queues fill and wrap soon. */
std::string short_queues();

entity &open_entity(const entity_params &params = {}, where at = {});

/* An endpoint of `from` that leads to `to`, in the variant's connect mode. */
endpoint &connect(entity &from, entity &to, unsigned path = 0);
endpoint &connect_pair(entity &from, entity &to, unsigned path = 0);
endpoint &connect_to_iface(entity &from, const entity &to, unsigned path = 0);

/* Destroy it, and its partner if it has one. */
void close_both_ends(endpoint &ep);

/* The way back from `to`: the partner, or a new endpoint. */
endpoint &connect_back(endpoint &ep, entity &to);

#endif
