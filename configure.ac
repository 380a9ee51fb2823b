# SPDX-License-Identifier: BSD-3-Clause
AC_PREREQ([2.69])
AC_INIT([monarch], [0.1.0])
AC_CONFIG_AUX_DIR([config/aux])
AC_CONFIG_MACRO_DIRS([config/m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AC_USE_SYSTEM_EXTENSIONS
AM_PROG_AR
LT_INIT([disable-static])

AC_SUBST([WARN_FLAGS], ["-Wall -Wextra -Werror"])

AC_ARG_WITH([ucx], [AS_HELP_STRING([--with-ucx=PREFIX], [where UCX is installed])])
AC_SUBST([UCX_CPPFLAGS], ["-isystem $with_ucx/include"])
AC_SUBST([UCX_LDFLAGS], ["-L$with_ucx/lib -Wl,-rpath,$with_ucx/lib"])
AC_SUBST([VERBS_CPPFLAGS], ["$UCX_CPPFLAGS"])
AC_SUBST([VERBS_LDFLAGS], ["$UCX_LDFLAGS"])
AM_CONDITIONAL([HAVE_MLX5], [true])
AC_DEFINE([HAVE_MLX5], [1], [libmlx5 is there])

AC_CONFIG_FILES([Makefile
                 src/uct/ib/monarch/Makefile
                 contrib/nicsim/Makefile
                 test/gtest/Makefile
                 test/apps/Makefile])
AC_OUTPUT
