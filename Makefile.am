# SPDX-License-Identifier: BSD-3-Clause
ACLOCAL_AMFLAGS = -I config/m4

SUBDIRS = src/uct/ib/monarch contrib/nicsim test/apps
if HAVE_GTEST
SUBDIRS += test/gtest
endif

EXTRA_DIST = \
	LICENSE \
	README.md \
	autogen.sh \
	contrib/demo \
	contrib/lib \
	contrib/run-on \
	contrib/vm \
	test/lib \
	test/suites

# What the suites run, built but not run; `programs` is without the slow
# monarch_gtest.
programs all-programs: config.h config/build.sh
	@for dir in $(SUBDIRS); do \
	    test $@/$$dir = programs/test/gtest || \
	        $(MAKE) $(AM_MAKEFLAGS) -C $$dir check || exit; \
	done

.PHONY: programs all-programs

# `make check SUITES='name...'` runs only those.
check-local:
	MONARCH_BUILD='$(abs_builddir)' $(srcdir)/test/lib/run-suites $(SUITES)

clean-local:
	rm -rf logs

DISTCLEANFILES = .build.lock
