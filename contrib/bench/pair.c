/* SPDX-License-Identifier: BSD-3-Clause */

#include "pair.h"

#include <stdlib.h>
#include <string.h>

#define COST_MAX_ADDRESS 256
#define COST_MAX_RKEY    256

typedef struct {
    char device[COST_MAX_ADDRESS];
    char rest[COST_MAX_ADDRESS]; /* of the iface, or of an endpoint */
} cost_address_t;

static int cost_md_has(uct_md_h md, const cost_case_t *test)
{
    uct_tl_resource_desc_t *resources;
    unsigned i, count;
    int found = 0;

    COST_CHECK(uct_md_query_tl_resources(md, &resources, &count));
    for (i = 0; i < count; ++i) {
        found |= !strcmp(resources[i].tl_name, test->transport) &&
                 !strcmp(resources[i].dev_name, test->device);
    }

    uct_release_tl_resource_list(resources);
    return found;
}

static uct_md_h cost_md_open(uct_component_h component, const cost_case_t *test)
{
    uct_component_attr_t attr = {
            .field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
    uct_md_h md, found = NULL;
    uct_md_config_t *config;
    unsigned i;

    COST_CHECK(uct_component_query(component, &attr));
    attr.field_mask |= UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
    attr.md_resources = cost_alloc((attr.md_resource_count + 1) *
                                   sizeof(*attr.md_resources));
    COST_CHECK(uct_component_query(component, &attr));
    COST_CHECK(uct_md_config_read(component, NULL, NULL, &config));

    for (i = 0; (i < attr.md_resource_count) && (found == NULL); ++i) {
        if (uct_md_open(component, attr.md_resources[i].md_name, config, &md) !=
            UCS_OK) {
            continue;
        }

        if (cost_md_has(md, test)) {
            found = md;
        } else {
            uct_md_close(md);
        }
    }

    uct_config_release(config);
    free(attr.md_resources);
    return found;
}

cost_domain_t cost_domain_open(const cost_case_t *test)
{
    cost_domain_t domain = {NULL, NULL};
    uct_component_h *components;
    unsigned i, count;

    COST_CHECK(uct_query_components(&components, &count));
    for (i = 0; (i < count) && (domain.md == NULL); ++i) {
        domain.component = components[i];
        domain.md        = cost_md_open(components[i], test);
    }

    uct_release_component_list(components);
    if (domain.md == NULL) {
        cost_fail("there is no %s on %s", test->transport, test->device);
    }

    return domain;
}

void cost_side_open(cost_side_t *side, const cost_domain_t *domain,
                    const cost_case_t *test)
{
    uct_iface_params_t params = {
            .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                          UCT_IFACE_PARAM_FIELD_DEVICE,
            .open_mode   = UCT_IFACE_OPEN_MODE_DEVICE,
            .mode.device = {test->transport, test->device}};
    uct_iface_config_t *config;

    COST_CHECK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK,
                                        &side->async));
    COST_CHECK(uct_worker_create(side->async, UCS_THREAD_MODE_SINGLE,
                                 &side->worker));
    COST_CHECK(uct_md_iface_config_read(domain->md, test->transport, NULL, NULL,
                                        &config));
    COST_CHECK(uct_iface_open(domain->md, side->worker, &params, config,
                              &side->iface));
    uct_config_release(config);
    COST_CHECK(uct_iface_query(side->iface, &side->attr));
    uct_iface_progress_enable(side->iface,
                              UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
}

void cost_side_close(const cost_side_t *side)
{
    uct_iface_close(side->iface);
    uct_worker_destroy(side->worker);
    ucs_async_context_destroy(side->async);
}

static uct_ep_h cost_ep_create(const cost_side_t *side, cost_address_t *address)
{
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE,
                              .iface      = side->iface};
    uct_ep_h ep;

    COST_CHECK(uct_ep_create(&params, &ep));
    COST_CHECK(
            uct_iface_get_device_address(side->iface, (void *)address->device));
    COST_CHECK(uct_ep_get_address(ep, (void *)address->rest));
    return ep;
}

cost_link_t cost_link_create(const cost_side_t *from, const cost_side_t *to)
{
    cost_address_t near, far;
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                                            UCT_EP_PARAM_FIELD_DEV_ADDR |
                                            UCT_EP_PARAM_FIELD_IFACE_ADDR,
                              .iface      = from->iface,
                              .dev_addr   = (void *)far.device,
                              .iface_addr = (void *)far.rest};
    cost_link_t link       = {NULL, NULL};

    if (from->attr.cap.flags & UCT_IFACE_FLAG_CONNECT_TO_IFACE) {
        COST_CHECK(uct_iface_get_device_address(to->iface, (void *)far.device));
        COST_CHECK(uct_iface_get_address(to->iface, (void *)far.rest));
        COST_CHECK(uct_ep_create(&params, &link.ep));
        return link;
    }

    link.ep      = cost_ep_create(from, &near);
    link.reverse = cost_ep_create(to, &far);
    COST_CHECK(uct_ep_connect_to_ep(link.ep, (void *)far.device,
                                    (void *)far.rest));
    COST_CHECK(uct_ep_connect_to_ep(link.reverse, (void *)near.device,
                                    (void *)near.rest));
    return link;
}

void cost_link_destroy(const cost_link_t *link)
{
    uct_ep_destroy(link->ep);
    if (link->reverse != NULL) {
        uct_ep_destroy(link->reverse);
    }
}

void cost_side_flush(const cost_side_t *from, const cost_side_t *to)
{
    while (uct_iface_flush(from->iface, 0, NULL) != UCS_OK) {
        cost_step();
        uct_worker_progress(to->worker);
        uct_worker_progress(from->worker);
    }
}

void cost_pair_open(cost_pair_t *pair, const cost_case_t *test,
                    uct_am_callback_t handler)
{
    *pair = (cost_pair_t){.test = test, .domain = cost_domain_open(test)};
    cost_side_open(&pair->initiator, &pair->domain, test);
    cost_side_open(&pair->target, &pair->domain, test);
    COST_CHECK(uct_iface_set_am_handler(pair->target.iface, COST_AM_ID, handler,
                                        NULL, 0));
}

void cost_pair_connect(cost_pair_t *pair, void *local, void *remote,
                       size_t length)
{
    const unsigned access = UCT_MD_MEM_ACCESS_RMA;
    uct_md_h md           = pair->domain.md;
    char packed[COST_MAX_RKEY];
    unsigned i;

    if (length > 0) {
        COST_CHECK(uct_md_mem_reg(md, local, length, access, &pair->memh));
        COST_CHECK(
                uct_md_mem_reg(md, remote, length, access, &pair->remote_memh));
        COST_CHECK(uct_md_mkey_pack(md, pair->remote_memh, packed));
        COST_CHECK(uct_rkey_unpack(pair->domain.component, packed, &pair->key));
    }

    pair->links = cost_alloc(pair->test->endpoints * sizeof(*pair->links));
    for (i = 0; i < pair->test->endpoints; ++i) {
        pair->links[i] = cost_link_create(&pair->initiator, &pair->target);
    }
}

void cost_pair_disconnect(cost_pair_t *pair)
{
    unsigned i;

    cost_side_flush(&pair->initiator, &pair->target);
    cost_side_flush(&pair->target, &pair->initiator);
    for (i = 0; i < pair->test->endpoints; ++i) {
        cost_link_destroy(&pair->links[i]);
    }

    free(pair->links);
    if (pair->memh != UCT_MEM_HANDLE_NULL) {
        COST_CHECK(uct_rkey_release(pair->domain.component, &pair->key));
        COST_CHECK(uct_md_mem_dereg(pair->domain.md, pair->remote_memh));
        COST_CHECK(uct_md_mem_dereg(pair->domain.md, pair->memh));
    }
}

void cost_pair_close(const cost_pair_t *pair)
{
    cost_side_close(&pair->initiator);
    cost_side_close(&pair->target);
    uct_md_close(pair->domain.md);
}
