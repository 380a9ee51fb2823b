# SPDX-License-Identifier: BSD-3-Clause
check_PROGRAMS = monarch_gtest
EXTRA_DIST = README.md

# Optimising the tests would take longer than running them. These come after
# the user's flags, where AM_CXXFLAGS would come before.
CXXCOMPILE = $(CXX) $(DEFS) $(AM_CPPFLAGS) $(CPPFLAGS) $(AM_CXXFLAGS) \
	$(CXXFLAGS) -U_FORTIFY_SOURCE -O0 -g1

AM_CPPFLAGS = -I$(top_builddir) -I$(top_srcdir)/contrib/nicsim \
	$(UCX_CPPFLAGS) $(VERBS_CPPFLAGS)
AM_CXXFLAGS = -std=gnu++17 $(WARN_FLAGS)
AM_LDFLAGS = -no-install $(UCX_LDFLAGS) $(VERBS_LDFLAGS)
LDADD = -lucp -luct -lucs -libverbs -ldl $(GTEST_LIBS)

monarch_gtest_SOURCES = \
	../chaos/chaos.h \
	../chaos/director.cc \
	../chaos/flaps.cc \
	../chaos/worker.cc \
	harness/buffer.cc \
	harness/check.cc \
	harness/check.h \
	harness/child.cc \
	harness/child.h \
	harness/echo_peer.cc \
	harness/endpoint.cc \
	harness/entity.cc \
	harness/entity.h \
	harness/keys.cc \
	harness/keys.h \
	harness/log.cc \
	harness/log.h \
	harness/main.cc \
	harness/model.cc \
	harness/model.h \
	harness/operation.cc \
	harness/operation.h \
	harness/registry.cc \
	harness/registry.h \
	harness/scope.cc \
	harness/scope.h \
	harness/shape.cc \
	harness/sleeper.cc \
	harness/sleeper.h \
	harness/stream.cc \
	harness/stream.h \
	harness/tags.cc \
	harness/tags.h \
	harness/uct_v2.h \
	harness/vfs.cc \
	harness/vfs.h \
	test_addressing.cc \
	test_async_thread.cc \
	test_atomics.cc \
	test_batches.cc \
	test_bursts.cc \
	test_connectx.cc \
	test_credits.cc \
	test_devices.cc \
	test_efa.cc \
	test_events.cc \
	test_eviction.cc \
	test_failure.cc \
	test_flush.cc \
	test_footprint.cc \
	test_handshake.cc \
	test_memory.cc \
	test_messages.cc \
	test_network.cc \
	test_operations.cc \
	test_peer_failure.cc \
	test_ordering.cc \
	test_pending.cc \
	test_random.cc \
	test_regions.cc \
	test_resume.cc \
	test_selftest.cc \
	test_settings.cc \
	test_split_reads.cc \
	test_survival.cc \
	test_tags.cc \
	test_teardown.cc \
	test_trace.cc \
	test_transitions.cc \
	test_vfs.cc \
	test_wire.cc
