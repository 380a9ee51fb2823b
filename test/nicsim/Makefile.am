# SPDX-License-Identifier: BSD-3-Clause
AM_CPPFLAGS = -I$(top_srcdir)/contrib/nicsim $(VERBS_CPPFLAGS) -include config.h
AM_CFLAGS   = $(WARN_FLAGS) -fno-strict-aliasing -pthread
AM_LDFLAGS  = -no-install

if HAVE_MLX5
check_PROGRAMS = model_check
if HAVE_EFA
check_PROGRAMS += efa_check
endif
endif

model_check_LDADD   = $(VERBS_LDFLAGS) -lmlx5 -libverbs -ldl
model_check_SOURCES = \
	atomics.c \
	direct.c \
	direct.h \
	doorbells.c \
	events.c \
	faults.c \
	fixture.c \
	fixture.h \
	keys.c \
	main.c \
	memory.c \
	network.c \
	ordering.c \
	outages.c \
	sequence.c \
	sequence.h \
	states.c \
	tags.c \
	threads.c \
	transport.c \
	wqes.c

efa_check_LDADD   = $(VERBS_LDFLAGS) -lefa -libverbs -ldl
efa_check_SOURCES = efa.c fixture.h main.c
