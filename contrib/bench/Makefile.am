# SPDX-License-Identifier: BSD-3-Clause
EXTRA_DIST = callgrind.py chart.py doorbells.py measure.py perftest.py plan.py ratios.json report.py run \
	scale.py

if HAVE_CALLGRIND
check_PROGRAMS = monarch_cost
endif

monarch_cost_SOURCES  = \
	cost.h footprint.c main.c pair.c pair.h pattern.c register.c stream.c timers.c \
	scale.c ucp.c uct.c
monarch_cost_CFLAGS   = $(WARN_FLAGS) -Wno-unused-parameter
monarch_cost_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/contrib/nicsim $(UCX_CPPFLAGS)
monarch_cost_LDFLAGS  = -no-install
monarch_cost_LDADD    = $(UCX_LDFLAGS) -lucp -luct -lucs -ldl -lpthread
