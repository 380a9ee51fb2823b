# SPDX-License-Identifier: BSD-3-Clause
ACLOCAL_AMFLAGS = -I config/m4
SUBDIRS         = src/uct/ib/monarch contrib/nicsim test/gtest test/apps
