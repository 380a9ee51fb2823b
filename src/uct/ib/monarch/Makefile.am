# SPDX-License-Identifier: BSD-3-Clause

moduledir = $(libdir)/ucx
module_LTLIBRARIES = libuct_monarch.la

# The plugin's parts, which monarch_info and the fuzzers link to as well.
noinst_LTLIBRARIES = libmonarch.la

# UCT fixes the parameters of most functions here, used or not.
AM_CPPFLAGS = -I$(srcdir) -include config.h $(UCX_CPPFLAGS) $(VERBS_CPPFLAGS)
AM_CFLAGS = $(WARN_FLAGS) -Wno-unused-parameter -fvisibility=hidden -pthread

libuct_monarch_la_SOURCES =
libuct_monarch_la_LIBADD = libmonarch.la
# UCX keeps pointers into a component, so the library is never unloaded.
libuct_monarch_la_LDFLAGS = -version-info 0:0:0 -Wl,-z,nodelete \
	$(UCX_LDFLAGS) $(VERBS_LDFLAGS)

if NEED_PRELOAD
module_LTLIBRARIES += libmonarch_preload.la
endif
libmonarch_preload_la_SOURCES = ucx/preload.c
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
	device/address.c \
	device/address.h \
	device/datagram.c \
	device/datagram.h \
	device/device.c \
	device/device.h \
	device/error.c \
	device/error.h \
	device/gid.c \
	device/gid.h \
	device/port.c \
	device/port.h \
	device/routing.c \
	device/routing.h \
	md/md.c \
	md/md.h \
	md/mem.c \
	ucx/abi.h \
	ucx/abi_v2.h \
	ucx/check.c \
	ucx/release.h \
	ucx/util.c \
	ucx/util.h
