# SPDX-License-Identifier: BSD-3-Clause

bin_PROGRAMS = monarch_info
bin_SCRIPTS = monarch_bundle
dist_man_MANS = monarch_bundle.1 monarch_info.1
EXTRA_DIST = monarch_bundle.in
CLEANFILES = monarch_bundle

monarch_bundle: monarch_bundle.in Makefile
	$(AM_V_GEN)sed 's|[@]moduledir@|$(libdir)/ucx|' $(srcdir)/monarch_bundle.in >$@ && \
	    chmod +x $@

AM_CPPFLAGS = -I$(top_srcdir)/src/uct/ib/monarch -include config.h \
	-DMODULE_DIRECTORY='"$(libdir)/ucx"' $(UCX_CPPFLAGS) $(VERBS_CPPFLAGS)
if NEED_PRELOAD
AM_CPPFLAGS += -DNEED_PRELOAD
endif
AM_CFLAGS = $(WARN_FLAGS) -Wno-unused-parameter -pthread

monarch_info_LDFLAGS = $(UCX_LDFLAGS) $(VERBS_LDFLAGS)
monarch_info_LDADD = $(top_builddir)/src/uct/ib/monarch/libmonarch.la -lucp
monarch_info_SOURCES = \
	assignments.c \
	assignments.h \
	atomics.c \
	devices.c \
	finding.c \
	finding.h \
	host.c \
	info.h \
	loopback.c \
	loopback.h \
	main.c \
	measure.c \
	operations.c \
	operations.h \
	pair.c \
	pair.h \
	peer.c \
	peer_link.c \
	peer_link.h \
	plugin.c \
	port.c \
	process.c \
	process.h \
	process_page.c \
	report.c \
	report.h \
	resume.c \
	selection.c \
	self_test.c \
	self_test.h \
	settings.c \
	tags.c \
	transport.c \
	trial.c \
	trial.h

check_PROGRAMS = settings_page
settings_page_LDFLAGS = -no-install $(UCX_LDFLAGS)
settings_page_LDADD = -luct -lucs
