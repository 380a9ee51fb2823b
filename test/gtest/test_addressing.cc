/* SPDX-License-Identifier: BSD-3-Clause */

/* Which address a connection takes, and what is said when there is none. */

#include "harness/log.h"
#include "harness/model.h"
#include "harness/stream.h"

#include <set>

namespace
{

/* Connect them and carry traffic; the result is the sender's QP. */
nicsim_qp_info_t connect_and_see(entity &from, entity &to)
{
    exercise(open_stream(from, to));
    return model::sender_qp();
}

nicsim_qp_info_t connect_and_see(const char *settings = "")
{
    entity &from = open_entity(settings);

    return connect_and_see(from, open_entity(settings));
}

entity &open_second()
{
    return open_entity(entity_params().on(other_device()));
}

/* Both sides say so, and neither makes an endpoint. */
std::string check_unreachable(entity &first, entity &second)
{
    std::string reason = first.why_unreachable(second.get_address());
    address peer       = second.get_address();
    endpoint *ep;

    CHECK(!reason.empty());
    CHECK(!second.why_unreachable(first.get_address()).empty());
    if (current().is(TO_EP)) {
        peer = second.create_ep().get_address();
        CHECK_STATUS(first.create_ep().connect_to_ep(peer),
                     UCS_ERR_UNREACHABLE);
    } else {
        CHECK_STATUS(first.try_create_ep(&peer, 0, &ep), UCS_ERR_UNREACHABLE);
    }
    take_log();
    return reason;
}

size_t occurrences(const std::string &text, const std::string &part)
{
    size_t count = 0;

    for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) {
        ++count;
    }
    return count;
}

double bandwidth(const entity &side)
{
    return side.attr.bandwidth.shared + side.attr.bandwidth.dedicated;
}

} // namespace

UCT_TEST(addressing, lengths_suit_ucp, ONE_MODE)
{
    const entity &side = open_entity();

    CHECK_LE(side.attr.device_addr_len, 31);
    CHECK_LE(side.attr.iface_addr_len, 63);
    CHECK(side.has(UCT_IFACE_FLAG_INTER_NODE));
}

UCT_TEST(addressing, across_two_devices, ALL)
{
    entity &near   = open_entity();
    entity &far    = open_second();
    stream &across = open_stream(near, far);

    exercise(across);
    exercise(open_stream_back(across));

    /* The scope that UCP asks for to find its own device */
    CHECK_TEXT(near.why_unreachable(open_entity().get_address(), true), "");
    CHECK(!near.why_unreachable(far.get_address(), true).empty());
}

UCT_TEST(addressing, infiniband_uses_lids, MODEL | RC)
{
    model::set("link=ib");
    nicsim_qp_info_t qp = connect_and_see();

    CHECK_EQ(qp.is_global, 0);
    CHECK_NE(qp.dlid, 0);
}

UCT_TEST(addressing, order_of_gids, MODEL | RC)
{
    const struct {
        const char *table;
        unsigned chosen;
    } cases[] = {{"ll1+ll2+ip4v1+ip4v2", 3},
                 {"ip4v2+ip4v1+ll2+ll1", 0},
                 {"ll1+ll2+ip6v1+ip6v2", 3},
                 {"ip6v2+ip4v2", 1},
                 {"ip4v1+ip6v2", 1},
                 {"ll1+ll2+ip4v1", 2},
                 {"ll1+ll2", 1},
                 {"ll1", 0},
                 {"hole+hole+hole+hole+ll1+ll2+hole+ip4v1+ip4v2+hole", 8}};

    for (const auto &next : cases) {
        note context(next.table);
        model::set(format("link=roce,gids=%s", next.table));
        CHECK_EQ(connect_and_see().sgid_index, next.chosen);
        release_owned();
    }
}

UCT_TEST(addressing, family_that_the_peer_has, MODEL | RC)
{
    for (unsigned family : {0, 1}) {
        model::set(format("link=roce,gids=ip4v2+ip6v2,gids@1=%s",
                          family ? "ip6v2" : "ip4v2"));
        entity &both = open_entity();

        CHECK_EQ(connect_and_see(both, open_second()).sgid_index, family);
        release_owned();

        entity &single = open_second();
        connect_and_see(single, open_entity());
        CHECK_EQ(model::target_qp().sgid_index, family);
        release_owned();
    }
}

UCT_TEST(addressing, gid_index_is_obeyed, MODEL | RC)
{
    model::set("link=roce,gids=ll1+ll2+ip4v1+ip4v2");
    for (unsigned index = 0; index < 4; ++index) {
        CHECK_EQ(connect_and_see(format("GID_INDEX=%u", index).c_str())
                         .sgid_index,
                 index);
        CHECK_EQ(model::target_qp().sgid_index, index);
        release_owned();
    }
}

UCT_TEST(addressing, bad_gid_index_lists_the_usable_ones, MODEL | RC | ONE_MODE)
{
    model::set("link=roce,gids=ll1+hole+ip4v2");
    for (const char *setting :
         {"GID_INDEX=1", "GID_INDEX=3", "GID_INDEX=1000"}) {
        CHECK_STATUS(make<entity>().open(setting), UCS_ERR_INVALID_PARAM);
        std::string line = take_log_line();
        for (const char *part :
             {setting, "0 (fe80:", "2 (::ffff:", "RoCE v2"}) {
            CHECK_HAS(line, part);
        }
    }
}

UCT_TEST(addressing, smaller_mtu_of_the_two, MODEL | RC)
{
    model::set("mtu=4096,mtu@1=1024");
    for (bool from_small : {false, true}) {
        entity &large = open_entity();
        entity &small = open_second();

        CHECK_EQ(connect_and_see(from_small ? small : large,
                                 from_small ? large : small)
                         .mtu,
                 1024);
        CHECK_EQ(model::target_qp().mtu, 1024);
        release_owned();
    }
}

UCT_TEST(addressing, paths_differ, MODEL | RC)
{
    for (const char *fabric : {"link=ib,lmc=2", "link=roce"}) {
        note context(fabric);
        model::set(fabric);
        entity &sender = open_entity("NUM_PATHS=4");
        entity &target = open_entity("NUM_PATHS=4");
        std::set<uint64_t> routes;

        CHECK_EQ(sender.attr.dev_num_paths, 4);
        for (unsigned path = 0; path < 4; ++path) {
            exercise(make<stream>(connect(sender, target, path), target));
            nicsim_qp_info_t qp = model::rc_qps().at(2 * path);
            routes.insert((uint64_t(qp.udp_port) << 32) | qp.path_bits);
        }
        CHECK_EQ(routes.size(), 4);
        release_owned();
    }
}

UCT_TEST(unreachable, names_both_addresses_and_the_cause, MODEL | RC)
{
    const struct {
        const char *fabric;
        const char *cause;
        const char *in_each_address;
    } cases[] = {{"link=ib,subnet@1=2", "subnet", "LID "},
                 {"link=ib,pkeys=0x8001,pkeys@1=0x8002", "PKEY", "LID "},
                 {"link=roce,gids=ip4v2,gids@1=ip6v2", "family", " RoCE v2"},
                 {"link=roce,gids=ip4v1,gids@1=ip4v2", "version", " RoCE v"},
                 {"link=ib,link@1=roce", "Ethernet", nullptr}};

    for (const auto &next : cases) {
        note context(next.fabric);
        model::set(next.fabric);
        entity &near       = open_entity();
        std::string reason = check_unreachable(near, open_second());

        CHECK_HAS(reason, next.cause);
        if (next.in_each_address != nullptr) {
            CHECK_GE(occurrences(reason, next.in_each_address), 2);
        } else {
            CHECK_HAS(reason, "LID ");
            CHECK_HAS(reason, " RoCE v");
        }
        release_owned();
        NICSIM_HOOK(reset)();
    }
}

UCT_TEST(unreachable, other_connect_mode, RC | TO_IFACE)
{
    entity &to_iface = open_entity();
    entity &to_ep    = open_entity("CONNECT=ep");

    CHECK_HAS(to_iface.why_unreachable(to_ep.get_address()),
              "UCX_MONARCH_CONNECT");
    CHECK_HAS(to_ep.why_unreachable(to_iface.get_address()),
              "UCX_MONARCH_CONNECT");
}

UCT_TEST(placement, bandwidth_follows_the_link, MODEL | RC | ONE_MODE)
{
    for (unsigned gigabits : {100, 200}) {
        model::set(format("link=ib,speed=%u", gigabits));
        double reported = bandwidth(open_entity());

        CHECK_LE(reported, gigabits * 1e9 / 8);
        CHECK_GE(reported, gigabits * 0.9e9 / 8);
    }
}

UCT_TEST(placement, ethernet_has_no_line_code_to_subtract,
         MODEL | RC | ONE_MODE)
{
    for (unsigned gigabits : {10, 25, 40}) {
        model::set(format("link=roce,mtu=4096,speed=%u", gigabits));
        double reported = bandwidth(open_entity());

        CHECK_LE(reported, gigabits * 1e9 / 8);
        CHECK_GE(reported, gigabits * 0.95e9 / 8);
    }
}

UCT_TEST(placement, each_device_has_its_pci_position, MODEL | ONE_MODE)
{
    resource other = other_device();
    std::set<ucs_sys_device_t> positions;

    for (const resource &found : list_resources()) {
        if ((current().device == found.desc.dev_name) ||
            (other.md_name == found.md_name)) {
            CHECK_NE(found.desc.sys_device, UCS_SYS_DEVICE_ID_UNKNOWN);
            CHECK_EQ(found.desc.dev_type, UCT_DEVICE_TYPE_NET);
            positions.insert(found.desc.sys_device);
        }
    }
    CHECK_EQ(positions.size(), 2);
}
