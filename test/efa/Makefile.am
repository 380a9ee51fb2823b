# SPDX-License-Identifier: BSD-3-Clause
AM_CPPFLAGS = -I$(top_srcdir)/src/uct/ib/monarch -include config.h \
	$(UCX_CPPFLAGS) $(VERBS_CPPFLAGS)
AM_CFLAGS  = $(WARN_FLAGS) -Wno-unused-parameter -pthread
AM_LDFLAGS = -no-install $(UCX_LDFLAGS) $(VERBS_LDFLAGS)

if HAVE_EFA
check_PROGRAMS = no_domain
endif

no_domain_LDADD   = $(top_builddir)/src/uct/ib/monarch/libmonarch.la
no_domain_SOURCES = no_domain.c
