# SPDX-License-Identifier: BSD-3-Clause

moduledir = $(libdir)/ucx
module_LTLIBRARIES = libuct_monarch.la libmonarch_core.la

# The plugin's parts, which monarch_info and the fuzzers link to as well.
noinst_LTLIBRARIES = libmonarch.la

# UCT fixes the parameters of most functions here, used or not, and UCS ends its
# tables with {NULL}. Packing two counters into a vector costs more than it saves.
AM_CPPFLAGS = -I$(srcdir) -include config.h $(UCX_CPPFLAGS) $(VERBS_CPPFLAGS)
AM_CFLAGS = $(WARN_FLAGS) -Wno-unused-parameter -Wno-missing-field-initializers \
	-fvisibility=hidden -fno-tree-slp-vectorize -pthread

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
	base/answer.c \
	base/conn.c \
	base/conn.h \
	base/control.c \
	base/control.h \
	base/copy.h \
	base/deadline.c \
	base/deadline.h \
	base/drill.c \
	base/drill.h \
	base/directory.c \
	base/directory.h \
	base/ep.c \
	base/ep.h \
	base/handshake.c \
	base/handshake.h \
	base/iface.c \
	base/iface.h \
	base/inspect.c \
	base/inspect.h \
	base/ledger.c \
	base/ledger.h \
	base/origin.c \
	base/origin.h \
	base/outbox.c \
	base/outbox.h \
	base/pending.c \
	base/pending.h \
	base/pool.c \
	base/pool.h \
	base/progress.c \
	base/progress.h \
	base/question.h \
	base/quota.c \
	base/quota.h \
	base/receive.c \
	base/receive.h \
	base/report.c \
	base/report.h \
	base/share.c \
	base/share.h \
	base/resume.c \
	base/resume.h \
	base/seat.h \
	base/sync.c \
	base/sync.h \
	base/trace.c \
	base/trace.h \
	base/types.h \
	base/unsupported.c \
	device/address.c \
	device/address.h \
	device/ah.c \
	device/ah.h \
	device/barrier.h \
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
	device/notifier.c \
	device/notifier.h \
	device/port.c \
	device/port.h \
	device/rail.c \
	device/rail.h \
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
	rc/conn/close.c \
	rc/conn/close.h \
	rc/conn/complete.c \
	rc/conn/complete.h \
	rc/conn/conn.c \
	rc/conn/conn.h \
	rc/conn/connect.c \
	rc/conn/connect.h \
	rc/conn/credits.c \
	rc/conn/credits.h \
	rc/conn/ctrl.c \
	rc/conn/ctrl.h \
	rc/conn/evict.c \
	rc/conn/evict.h \
	rc/conn/gate.c \
	rc/conn/gate.h \
	rc/conn/handshake.c \
	rc/conn/handshake.h \
	rc/conn/journal.c \
	rc/conn/journal.h \
	rc/conn/options.c \
	rc/conn/options.h \
	rc/conn/pair.c \
	rc/conn/pair.h \
	rc/conn/resume.c \
	rc/conn/resume.h \
	rc/conn/types.h \
	rc/proto/config.c \
	rc/proto/config.h \
	rc/proto/fc.c \
	rc/proto/fc.h \
	rc/proto/resume.c \
	rc/proto/resume.h \
	rc/proto/wire.c \
	rc/proto/wire.h \
	rc/queue/batch.h \
	rc/queue/probe.c \
	rc/queue/probe.h \
	rc/queue/psn_test.c \
	rc/queue/psn_test.h \
	rc/queue/qp.c \
	rc/queue/qp.h \
	rc/queue/table.c \
	rc/queue/table.h \
	rc/queue/types.h \
	rc/queue/ud.c \
	rc/queue/ud.h \
	rc/tag/list.c \
	rc/tag/poll.c \
	rc/tag/send.c \
	rc/tag/tag.c \
	rc/tag/tag.h \
	rc/tag/types.h \
	rc/uct/ep.c \
	rc/uct/ep.h \
	rc/uct/flush.c \
	rc/uct/iface.c \
	rc/uct/iface.h \
	rc/uct/list.c \
	rc/uct/loop.c \
	rc/uct/loop.h \
	rc/uct/progress.c \
	rc/uct/progress.h \
	rc/uct/query.c \
	rc/uct/short.c \
	rc/uct/short.h \
	rc/uct/split.c \
	rc/uct/split.h \
	rc/uct/template.h \
	rc/uct/template_am.h \
	rc/uct/template_atomic.h \
	rc/uct/template_list.h \
	rc/uct/template_post.h \
	rc/uct/template_rma.h \
	rc/uct/vfs.c \
	rc/verbs/batch.h \
	rc/verbs/classic.c \
	rc/verbs/extended.c \
	rc/verbs/iface.c \
	rc/verbs/poll.c \
	rc/verbs/shadow.c \
	rc/verbs/verbs.h \
	rc/verbs/wqe.h \
	ucx/abi.h \
	ucx/abi_v2.h \
	ucx/check.c \
	ucx/inherit.c \
	ucx/inherit.h \
	ucx/log.h \
	ucx/number.c \
	ucx/number.h \
	ucx/offer.c \
	ucx/offer.h \
	ucx/queue.h \
	ucx/release.h \
	ucx/stock.c \
	ucx/stock.h \
	ucx/util.c \
	ucx/util.h \
	ucx/wireup.h

if HAVE_MLX5
libmonarch_la_LIBADD += -lmlx5
libmonarch_la_SOURCES += \
	md/mlx5.c \
	rc/mlx5/batch.c \
	rc/mlx5/batch.h \
	rc/mlx5/blueflame.c \
	rc/mlx5/doorbell.c \
	rc/mlx5/iface.c \
	rc/mlx5/masked.h \
	rc/mlx5/mlx5.h \
	rc/mlx5/poll.c \
	rc/mlx5/register.h \
	rc/mlx5/ring.c \
	rc/mlx5/selftest.c \
	rc/mlx5/serialized.c \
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
	srd/conn.c \
	srd/conn.h \
	srd/ep.c \
	srd/ep.h \
	srd/failure.c \
	srd/failure.h \
	srd/flush.c \
	srd/flush.h \
	srd/formats.h \
	srd/gate.c \
	srd/gate.h \
	srd/handshake.c \
	srd/handshake.h \
	srd/iface.c \
	srd/iface.h \
	srd/progress.c \
	srd/query.c \
	srd/queues.c \
	srd/queues.h \
	srd/resume.c \
	srd/resume.h \
	srd/send.c \
	srd/send.h \
	srd/types.h \
	srd/verbs.c \
	srd/wire.h
endif
