# SPDX-License-Identifier: BSD-3-Clause

# MONARCH_SONAME(MACRO, LIBRARY, LDFLAGS)
# Defines MACRO as the name that linking with -lLIBRARY records.
AC_DEFUN([MONARCH_SONAME], [
AC_MSG_CHECKING([the soname of lib$2])
monarch_save_LIBS=$LIBS
monarch_soname=
LIBS="$3 -Wl,--no-as-needed -l$2 $LIBS"
AC_LINK_IFELSE([AC_LANG_PROGRAM()],
               [monarch_soname=$($OBJDUMP -p conftest$EXEEXT |
                                 sed -n 's/^ *NEEDED *\(lib$2\)/\1/p')])
LIBS=$monarch_save_LIBS
AC_MSG_RESULT([${monarch_soname:-none}])
AS_IF([test -z "$monarch_soname"],
      [AC_MSG_ERROR([cannot link to lib$2; see config.log])])
AC_DEFINE_UNQUOTED([$1], ["$monarch_soname"], [The soname of lib$2.])
])

# MONARCH_UCX
# Sets UCX_PREFIX, UCX_VERSION, UCX_CPPFLAGS and UCX_LDFLAGS, and NEED_PRELOAD
# if UCX has no plugin loader. The plugin depends on UCX's private layouts, so
# an unknown version is an error.
AC_DEFUN([MONARCH_UCX], [
AC_ARG_WITH([ucx],
            [AS_HELP_STRING([--with-ucx=PREFIX],
                            [where UCX is installed (default: where ucx_info is)])])
AS_CASE([${with_ucx-yes}],
        [no], [AC_MSG_ERROR([a UCX plugin cannot be built without UCX])],
        [yes], [UCX_PREFIX=$(command -v ucx_info || echo /usr/bin/ucx_info)
                UCX_PREFIX=$(readlink -f "$UCX_PREFIX")
                UCX_PREFIX=${UCX_PREFIX%/*/*}],
        [UCX_PREFIX=$(readlink -m "$with_ucx")])
MONARCH_PREFIX_FLAGS([UCX])

AC_MSG_CHECKING([the version of UCX in $UCX_PREFIX])
monarch_header=$UCX_PREFIX/include/uct/api/version.h
AS_IF([test ! -r "$monarch_header"],
      [AC_MSG_RESULT([none])
       AC_MSG_ERROR([no UCX headers in $UCX_PREFIX; name UCX's prefix with --with-ucx=PREFIX])])
UCX_VERSION=$(sed -n 's/.*define UCT_VERNO_STRING *"\(.*\)".*/\1/p' "$monarch_header")
AC_MSG_RESULT([$UCX_VERSION])
AS_CASE([$UCX_VERSION],
        [1.18.*|1.19.*|1.20.*|1.21.*], [NEED_PRELOAD=yes],
        [1.22.*], [NEED_PRELOAD=],
        [AC_MSG_ERROR([UCX $UCX_VERSION in $UCX_PREFIX is not supported; use --with-ucx=PREFIX to name one from 1.18 to 1.22])])

# The loader tells a program's own UCX from this one by the name of its libucs.
MONARCH_SONAME([UCT_MONARCH_UCS_SONAME], [ucs], [$UCX_LDFLAGS])

AC_SUBST([UCX_VERSION])
AC_SUBST([NEED_PRELOAD])
AM_CONDITIONAL([NEED_PRELOAD], [test -n "$NEED_PRELOAD"])

MONARCH_TRY_LINK([libuct], [$UCX_CPPFLAGS], [$UCX_LDFLAGS -luct -lucs],
                 [#include <uct/api/uct.h>], [uct_query_components(0, 0);], [],
                 [AC_MSG_ERROR([cannot link to the UCX in $UCX_PREFIX; see config.log])])

dnl UCX installs no header that says how it was built.
monarch_build=$("$UCX_PREFIX/bin/ucx_info" -b 2>&AS_MESSAGE_LOG_FD)
MONARCH_UCX_BUILT_WITH([UCT_MONARCH_UCX_CHECKS_PARAMS], [checks parameters],
                       [ENABLE_PARAMS_CHECK +1])
MONARCH_UCX_BUILT_WITH([UCT_MONARCH_UCX_LOGS_DATA], [can log packets],
                       [UCS_MAX_LOG_LEVEL +UCS_LOG_LEVEL_TRACE_(DATA|ASYNC|FUNC|POLL)])
])

# MONARCH_UCX_BUILT_WITH(MACRO, WHAT, PATTERN)
# Defines MACRO as 1 if UCX's build has a definition like PATTERN, else as 0.
AC_DEFUN([MONARCH_UCX_BUILT_WITH], [
AC_MSG_CHECKING([whether UCX $2])
AS_IF([echo "$monarch_build" | grep -Eq 'define $3'],
      [monarch_value=1; AC_MSG_RESULT([yes])],
      [monarch_value=0; AC_MSG_RESULT([no])])
AC_DEFINE_UNQUOTED([$1], [$monarch_value], [1 if UCX $2, else 0])
])
