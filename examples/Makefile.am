# SPDX-License-Identifier: BSD-3-Clause
examplesdir        = $(docdir)/examples
dist_examples_DATA = hello.c

check_PROGRAMS = hello
hello_CFLAGS   = $(WARN_FLAGS)
hello_CPPFLAGS = $(UCX_CPPFLAGS)
hello_LDFLAGS  = -no-install
hello_LDADD    = $(UCX_LDFLAGS) -lucp -lucs
