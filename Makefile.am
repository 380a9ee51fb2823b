# SPDX-License-Identifier: BSD-3-Clause
ACLOCAL_AMFLAGS = -I config/m4

SUBDIRS = src/uct/ib/monarch src/tools contrib/nicsim contrib/bench examples test/apps test/fuzz test/nicsim test/efa
if HAVE_GTEST
SUBDIRS += test/gtest
endif

dist_doc_DATA = README.md

EXTRA_DIST = \
	LICENSE \
	autogen.sh \
	contrib/conda \
	contrib/demo \
	contrib/lib \
	contrib/run-on \
	contrib/settings-page \
	contrib/vm \
	debian \
	docs \
	test/lib \
	test/suites \
	ucx-monarch.spec

AM_DISTCHECK_CONFIGURE_FLAGS = --with-ucx='$(UCX_PREFIX)' --with-verbs='$(VERBS_PREFIX)'

install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(docdir)/docs'
	$(INSTALL_DATA) $(srcdir)/docs/*.* '$(DESTDIR)$(docdir)/docs'

uninstall-local:
	for page in $(srcdir)/docs/*.*; do \
	    rm -f '$(DESTDIR)$(docdir)'/docs/"$${page##*/}"; \
	done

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
