# SPDX-License-Identifier: BSD-3-Clause
AC_PREREQ([2.69])
AC_INIT([monarch], [0.1.0])
AC_CONFIG_SRCDIR([src/uct/ib/monarch/Makefile.am])
AC_CONFIG_AUX_DIR([config/aux])
AC_CONFIG_MACRO_DIRS([config/m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar])
AM_SILENT_RULES([yes])

MONARCH_FLAGS
AC_PROG_CC
AC_PROG_CXX
AC_USE_SYSTEM_EXTENSIONS
AM_PROG_AR
LT_INIT([disable-static])

MONARCH_UCX
MONARCH_VERBS
MONARCH_GTEST
MONARCH_MPI
MONARCH_CALLGRIND
MONARCH_SANITIZER

AC_CONFIG_FILES([Makefile
                 config/build.sh
                 ucx-monarch.spec
                 examples/Makefile
                 src/uct/ib/monarch/Makefile
                 src/tools/Makefile
                 contrib/nicsim/Makefile
                 contrib/bench/Makefile
                 test/fuzz/Makefile
                 test/gtest/Makefile
                 test/nicsim/Makefile
                 test/efa/Makefile
                 test/apps/Makefile])
AC_OUTPUT

AC_MSG_NOTICE([summary

  UCX:                     $UCX_VERSION in $UCX_PREFIX
  rdma-core:               $VERBS_PREFIX
  Direct mlx5 (monarch_x): $mlx5_summary
  AWS EFA (monarch_e):     $efa_summary
  Compiler:                $CC $CPPFLAGS $CFLAGS
  Sanitizer:               ${SANITIZER:-none}
  Tests with GoogleTest:   $gtest_summary
  Tests with Open MPI:     $mpi_summary
  Tests with OpenSHMEM:    $shmem_summary
  Tests with MPICH:        $mpich_summary
  Install prefix:          $prefix
])
