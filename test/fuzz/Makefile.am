# SPDX-License-Identifier: BSD-3-Clause

plugin = $(top_srcdir)/src/uct/ib/monarch
tools = $(top_srcdir)/src/tools
plugin_library = $(top_builddir)/src/uct/ib/monarch/libmonarch.la

AM_CPPFLAGS = -I$(plugin) -I$(tools) -I$(top_srcdir)/contrib/nicsim \
	-include $(top_builddir)/config.h $(UCX_CPPFLAGS) \
	$(VERBS_CPPFLAGS)
AM_CFLAGS = $(WARN_FLAGS) -Wno-unused-parameter -pthread

# Any compiler checks the targets; `make fuzzers` links them, with clang.
check_LIBRARIES = libtargets.a
libtargets_a_SOURCES = address.c clock.c clock.h fuzz.h handshake.c iface.h
targets = fuzz_address fuzz_handshake

if HAVE_EFA
libtargets_a_SOURCES += srd.c
targets += fuzz_srd
endif

# The parsers are compiled again, with coverage, and hide the library's copies.
parsers = $(plugin)/device/address.c $(plugin)/rc/proto/wire.c
# UCS computes offsets from a null pointer.
link_fuzzer = $(AM_V_CCLD)$(LIBTOOL) --silent --tag=CC --mode=link clang -no-install \
	-g -O1 -Xcompiler -fsanitize=fuzzer,address,undefined \
	-Xcompiler -fno-sanitize-recover=all -Xcompiler -fno-sanitize=null,object-size \
	$(AM_CPPFLAGS) -o $@ \
	$(UCX_LDFLAGS) $(VERBS_LDFLAGS)

fuzz_address: $(libtargets_a_SOURCES) $(plugin_library)
	$(link_fuzzer) $(srcdir)/address.c $(parsers) $(plugin_library)

# What a target that has an iface needs.
with_iface = $(srcdir)/clock.c $(plugin)/base/conn.c $(plugin)/base/deadline.c \
	$(plugin)/base/handshake.c $(plugin)/base/progress.c $(plugin)/component.c \
	$(plugin_library) -Wl,--wrap=uct_monarch_control_send,--wrap=clock_gettime \
	-Wl,--wrap=ucs_async_set_event_handler

fuzz_handshake: $(libtargets_a_SOURCES) $(plugin_library)
	$(link_fuzzer) $(srcdir)/handshake.c $(parsers) $(plugin)/rc/conn/connect.c \
	    $(plugin)/rc/conn/handshake.c $(with_iface)

fuzz_srd: $(libtargets_a_SOURCES) $(plugin_library)
	$(link_fuzzer) $(srcdir)/srd.c $(plugin)/srd/channel.c $(plugin)/srd/conn.c \
	    $(plugin)/srd/gate.c $(plugin)/srd/handshake.c $(plugin)/srd/progress.c \
	    $(plugin)/srd/query.c $(with_iface)

libtargets_a_SOURCES += peer.c
targets += fuzz_peer
fuzz_peer: $(libtargets_a_SOURCES) $(tools)/peer_link.c $(plugin_library)
	$(link_fuzzer) $(srcdir)/peer.c $(tools)/peer_link.c $(tools)/report.c \
	    $(plugin_library)

libtargets_a_SOURCES += process.c
targets += fuzz_process
fuzz_process: $(libtargets_a_SOURCES) $(tools)/process_page.c $(tools)/report.c
	$(link_fuzzer) $(srcdir)/process.c $(tools)/process_page.c $(tools)/report.c

fuzzers: $(targets)
.PHONY: fuzzers

CLEANFILES = $(targets)
