# SPDX-License-Identifier: BSD-3-Clause

# MONARCH_GTEST
# Sets GTEST_LIBS and the conditional HAVE_GTEST.
AC_DEFUN([MONARCH_GTEST], [
AC_ARG_WITH([gtest],
            [AS_HELP_STRING([--without-gtest],
                            [leave out the tests that need GoogleTest])])
AC_SUBST([GTEST_LIBS], ["-lgtest -pthread"])
gtest_summary="no (--without-gtest)"
AC_LANG_PUSH([C++])
AS_IF([test "$with_gtest" = no], [],
      [test -n "$NEED_PRELOAD"],
      [MONARCH_LEFT_OUT([gtest], [those tests use calls of UCX 1.22])],
      [MONARCH_TRY_LINK([GoogleTest], [], [$GTEST_LIBS],
                        [#include <gtest/gtest.h>], [testing::InitGoogleTest();],
                        [gtest_summary=yes],
                        [MONARCH_LEFT_OUT([gtest], [GoogleTest is not installed])])])
AC_LANG_POP([C++])
AM_CONDITIONAL([HAVE_GTEST], [test "$gtest_summary" = yes])
])

# MONARCH_MPI
# Sets NAME_PREFIX, NAME_CPPFLAGS, NAME_LIBS and the conditional HAVE_NAME for
# MPI (Open MPI), SHMEM (its OpenSHMEM) and MPICH. The compiler wrappers are
# asked for their flags only: conda's name a compiler that need not be there.
AC_DEFUN([MONARCH_MPI], [
AC_ARG_WITH([mpi],
            [AS_HELP_STRING([--with-mpi=PREFIX],
                            [test with this Open MPI (default: the one beside
                             UCX, else where ompi_info is)])])
AC_ARG_WITH([mpich],
            [AS_HELP_STRING([--with-mpich=PREFIX], [test with this MPICH too])])
AS_CASE([${with_mpi-yes}],
        [no], [MPI_PREFIX=],
        [yes], [MPI_PREFIX=$(PATH=$UCX_PREFIX/bin:$PATH command -v ompi_info)
                MPI_PREFIX=${MPI_PREFIX%/*/*}],
        [MPI_PREFIX=$(readlink -m "$with_mpi")])
SHMEM_PREFIX=$MPI_PREFIX
AS_CASE([${with_mpich-no}],
        [no], [MPICH_PREFIX=],
        [MPICH_PREFIX=$(readlink -m "$with_mpich")])

_MONARCH_WRAPPER([mpi], [MPI], [Open MPI], [mpicc -show], [mpi.h], [MPI_Finalize()])
_MONARCH_WRAPPER([shmem], [SHMEM], [OpenSHMEM], [oshcc -show], [shmem.h], [shmem_init()])
_MONARCH_WRAPPER([mpich], [MPICH], [MPICH], [mpicc -show], [mpi.h], [MPI_Finalize()])
])

# _MONARCH_WRAPPER(name, NAME, TITLE, WRAPPER, HEADER, CALL)
AC_DEFUN([_MONARCH_WRAPPER], [
$1_summary=no
AS_IF([test -n "$$2_PREFIX"],
      [for monarch_word in $("$$2_PREFIX"/bin/$4 2>/dev/null); do
           monarch_dir=$(echo "$monarch_word" | cut -c 3-)
           AS_CASE([$monarch_word],
                   [-I*], [$2_CPPFLAGS="$$2_CPPFLAGS -isystem $monarch_dir"],
                   [-L*], [$2_LIBS="$$2_LIBS $monarch_word -Wl,-rpath,$monarch_dir"],
                   [-l*], [$2_LIBS="$$2_LIBS $monarch_word"])
       done
       MONARCH_TRY_LINK([$3], [$$2_CPPFLAGS], [$$2_LIBS], [#include <$5>], [$6;],
                        [$1_summary=$$2_PREFIX],
                        [MONARCH_LEFT_OUT([$1], [$3 in $$2_PREFIX does not link])
                         $2_PREFIX=])])
AC_SUBST([$2_PREFIX])
AC_SUBST([$2_CPPFLAGS])
AC_SUBST([$2_LIBS])
AM_CONDITIONAL([HAVE_$2], [test -n "$$2_PREFIX"])
])

# MONARCH_CALLGRIND
# Sets the conditional HAVE_CALLGRIND, for the benchmark.
AC_DEFUN([MONARCH_CALLGRIND], [
AC_CHECK_HEADER([valgrind/callgrind.h])
AM_CONDITIONAL([HAVE_CALLGRIND], [test "$ac_cv_header_valgrind_callgrind_h" = yes])
])
