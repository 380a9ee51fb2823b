# SPDX-License-Identifier: BSD-3-Clause

moduledir = $(libdir)/ucx
module_LTLIBRARIES = libuct_monarch.la libmonarch_core.la

# The plugin's parts, which monarch_info and the fuzzers link to as well.
noinst_LTLIBRARIES = libmonarch.la

# UCT fixes the parameters of most functions here, used or not, and UCS ends its
# tables with {NULL}.
AM_CPPFLAGS = -I$(srcdir) -include config.h $(UCX_CPPFLAGS) $(VERBS_CPPFLAGS)
AM_CFLAGS = $(WARN_FLAGS) -Wno-unused-parameter -Wno-missing-field-initializers \
	-fvisibility=hidden -pthread

libmonarch_core_la_SOURCES = component.c
libmonarch_core_la_LIBADD = libmonarch.la
# UCX keeps pointers into a component, so the library is never unloaded.
libmonarch_core_la_LDFLAGS = -module -avoid-version -Wl,-z,nodelete \
	$(UCX_LDFLAGS) $(VERBS_LDFLAGS)

# These two load the core, and must link to no part of UCX.
libuct_monarch_la_SOURCES = ucx/loader.c ucx/loader.h ucx/module.c
libuct_monarch_la_LDFLAGS = -version-info 0:0:0
libuct_monarch_la_LIBADD = -ldl

if NEED_PRELOAD
module_LTLIBRARIES += libmonarch_preload.la
endif
libmonarch_preload_la_SOURCES = ucx/loader.c ucx/preload.c
libmonarch_preload_la_LDFLAGS = -module -avoid-version
libmonarch_preload_la_LIBADD = -ldl

libmonarch_la_LDFLAGS = $(UCX_LDFLAGS) $(VERBS_LDFLAGS)
libmonarch_la_LIBADD = -luct -lucs -libverbs -ldl -lm
libmonarch_la_SOURCES = \
	base/alarm.c \
	base/alarm.h \
	base/copy.h \
	base/ep.c \
	base/iface.c \
	base/iface.h \
	base/pending.c \
	base/pending.h \
	base/pool.c \
	base/pool.h \
	base/receive.c \
	base/receive.h \
	base/trace.c \
	base/trace.h \
	base/unsupported.c \
	device/address.c \
	device/address.h \
	device/barrier.h \
	device/datagram.c \
	device/datagram.h \
	device/connectx.c \
	device/connectx.h \
	device/device.c \
	device/device.h \
	device/error.c \
	device/error.h \
	device/gid.c \
	device/gid.h \
	device/loopback.c \
	device/loopback.h \
	device/port.c \
	device/port.h \
	device/routing.c \
	device/routing.h \
	device/smi.c \
	device/smi.h \
	md/caps.c \
	md/md.c \
	md/md.h \
	md/mem.c \
	md/region.c \
	md/region.h \
	md/vendor.h \
	rc/batch.c \
	rc/batch.h \
	rc/complete.c \
	rc/complete.h \
	rc/config.c \
	rc/config.h \
	rc/control.c \
	rc/credits.c \
	rc/credits.h \
	rc/ep.c \
	rc/ep.h \
	rc/failure.c \
	rc/flush.c \
	rc/gate.c \
	rc/handshake.c \
	rc/handshake.h \
	rc/iface.c \
	rc/iface.h \
	rc/loop.c \
	rc/loop.h \
	rc/probe.c \
	rc/progress.c \
	rc/qp.c \
	rc/qp.h \
	rc/query.c \
	rc/short.c \
	rc/short.h \
	rc/split.c \
	rc/split.h \
	rc/table.c \
	rc/table.h \
	rc/tag.c \
	rc/tag.h \
	rc/tag_list.c \
	rc/tag_poll.c \
	rc/tag_send.c \
	rc/template.h \
	rc/template_am.h \
	rc/template_atomic.h \
	rc/template_list.h \
	rc/template_post.h \
	rc/template_rma.h \
	rc/types.h \
	rc/verbs/batch.c \
	rc/verbs/classic.c \
	rc/verbs/extended.c \
	rc/verbs/iface.c \
	rc/verbs/poll.c \
	rc/verbs/verbs.h \
	rc/verbs/wqe.h \
	rc/vfs.c \
	rc/wire.c \
	rc/wire.h \
	ucx/abi.h \
	ucx/abi_v2.h \
	ucx/check.c \
	ucx/inherit.c \
	ucx/inherit.h \
	ucx/number.c \
	ucx/number.h \
	ucx/offer.c \
	ucx/offer.h \
	ucx/release.h \
	ucx/stock.c \
	ucx/stock.h \
	ucx/util.c \
	ucx/util.h

if HAVE_MLX5
libmonarch_la_LIBADD += -lmlx5
libmonarch_la_SOURCES += \
	md/mlx5.c \
	rc/mlx5/batch.c \
	rc/mlx5/blueflame.c \
	rc/mlx5/doorbell.c \
	rc/mlx5/iface.c \
	rc/mlx5/masked.h \
	rc/mlx5/mlx5.h \
	rc/mlx5/poll.c \
	rc/mlx5/selftest.c \
	rc/mlx5/trial.c \
	rc/mlx5/trial.h \
	rc/mlx5/wqe.h
endif

if HAVE_EFA
libmonarch_la_LIBADD += -lefa
libmonarch_la_SOURCES += \
	md/efa.c \
	md/efa.h \
	srd/channel.c \
	srd/channel.h \
	srd/complete.c \
	srd/complete.h \
	srd/config.c \
	srd/config.h \
	srd/control.c \
	srd/control.h \
	srd/ep.c \
	srd/ep.h \
	srd/failure.c \
	srd/failure.h \
	srd/flush.c \
	srd/formats.h \
	srd/gate.c \
	srd/handshake.c \
	srd/handshake.h \
	srd/iface.c \
	srd/iface.h \
	srd/progress.c \
	srd/query.c \
	srd/queues.c \
	srd/queues.h \
	srd/send.c \
	srd/send.h \
	srd/types.h \
	srd/verbs.c \
	srd/wire.h
endif
