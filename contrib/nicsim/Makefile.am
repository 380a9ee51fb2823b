# SPDX-License-Identifier: BSD-3-Clause
# The NIC model is for tests only, and is never installed.
AM_CPPFLAGS = $(VERBS_CPPFLAGS) -include config.h
AM_CFLAGS   = $(WARN_FLAGS) -fvisibility=hidden -fno-strict-aliasing -pthread

# It is loaded into every program of a run, with or without a sanitizer.
CFLAGS = @CFLAGS@ -fno-sanitize=all

if HAVE_MLX5
check_LTLIBRARIES = libmodel.la libnicsim.la
check_PROGRAMS    = nicsim-run nicsim-set nicsim-stat
endif

libmodel_la_LIBADD  = -ldl
libmodel_la_SOURCES = \
	nicsim.h \
	core/attributes.c \
	core/dma.c \
	core/dma.h \
	core/engine.c \
	core/engine.h \
	core/events.c \
	core/events.h \
	core/fabric.c \
	core/fabric.h \
	core/faults.c \
	core/faults.h \
	core/hooks.c \
	core/hooks.h \
	core/interpose.h \
	core/journal.c \
	core/journal.h \
	core/maps.c \
	core/maps.h \
	core/memory.c \
	core/memory.h \
	core/model.c \
	core/model.h \
	core/objects.c \
	core/objects.h \
	core/options.c \
	core/options.h \
	core/outage.c \
	core/outage.h \
	core/port.c \
	core/port.h \
	core/process.c \
	core/process.h \
	core/qp.c \
	core/qp.h \
	core/queues.c \
	core/queues.h \
	core/symbols.c \
	core/sysfs.c \
	core/trap.c \
	core/trap.h \
	core/uverbs.c \
	core/uverbs.h \
	core/watch.c \
	core/watch.h \
	core/x86.c \
	core/x86.h \
	efa/cq.c \
	efa/cq.h \
	efa/device.c \
	efa/formats.h \
	efa/rings.c \
	efa/rings.h \
	efa/sq.c \
	efa/sq.h \
	efa/srd.c \
	efa/srd.h \
	efa/state.h \
	mlx5/atomic.c \
	mlx5/atomic.h \
	mlx5/blueflame.c \
	mlx5/blueflame.h \
	mlx5/cq.c \
	mlx5/cq.h \
	mlx5/device.c \
	mlx5/doorbell.c \
	mlx5/doorbell.h \
	mlx5/firmware.c \
	mlx5/firmware.h \
	mlx5/rc.c \
	mlx5/rc.h \
	mlx5/recv.c \
	mlx5/recv.h \
	mlx5/responder.c \
	mlx5/responder.h \
	mlx5/retry.c \
	mlx5/retry.h \
	mlx5/sq.c \
	mlx5/sq.h \
	mlx5/state.h \
	mlx5/tags.c \
	mlx5/tags.h \
	mlx5/ud.c \
	mlx5/ud.h \
	mlx5/umr.c \
	mlx5/umr.h \
	mlx5/wqe.c \
	mlx5/wqe.h \
	mlx5/writes.c \
	mlx5/writes.h

# Only what is preloaded stands in front of other libraries. Without -rpath,
# libtool would make no shared library of it.
libnicsim_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)
libnicsim_la_LIBADD  = libmodel.la
libnicsim_la_SOURCES = \
	core/hold.c \
	core/hold.h \
	core/libc.c \
	core/libibverbs.c \
	core/threads.c \
	core/threads.h \
	mlx5/libmlx5.c

AM_LDFLAGS          = -no-install
LDADD               = libmodel.la
nicsim_run_SOURCES  = tools/run.c
nicsim_set_SOURCES  = tools/set.c
nicsim_stat_SOURCES = tools/stat.c
