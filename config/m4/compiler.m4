# SPDX-License-Identifier: BSD-3-Clause

# MONARCH_FLAGS
# Sets WARN_FLAGS. Flags that the caller has not set default to those of a
# Debian package, so that what is tested and measured is what a distribution
# ships. Comes before AC_PROG_CC, which has defaults of its own.
AC_DEFUN([MONARCH_FLAGS], [
monarch_flags="-g -O2 -fstack-protector-strong -Wformat -Werror=format-security"
AS_IF([test -z "${CPPFLAGS+set}${CFLAGS+set}${CXXFLAGS+set}"],
      [CPPFLAGS="-U_FORTIFY_SOURCE"
       # Fortified calls go around the sanitizers' interceptors.
       AS_IF([test "${enable_sanitizer-no}" = no],
             [CPPFLAGS="$CPPFLAGS -D_FORTIFY_SOURCE=2"])])
: "${CFLAGS=$monarch_flags}"
: "${CXXFLAGS=$monarch_flags}"
: "${LDFLAGS=-Wl,-z,relro}"

AC_ARG_ENABLE([werror],
              [AS_HELP_STRING([--disable-werror],
                              [do not turn compiler warnings into errors])])
WARN_FLAGS="-Wall -Wextra"
AS_IF([test "$enable_werror" != no], [WARN_FLAGS="$WARN_FLAGS -Werror"])
AC_SUBST([WARN_FLAGS])

AC_ARG_ENABLE([assertions],
    [AS_HELP_STRING([--enable-assertions], [check the plugin's invariants at run time])])
AS_IF([test "x$enable_assertions" = xyes],
    [AC_DEFINE([ENABLE_ASSERT], [1], [Check the plugin's invariants])])
])

# MONARCH_SANITIZER
# Comes after all other checks, which must not run instrumented.
AC_DEFUN([MONARCH_SANITIZER], [
AC_ARG_ENABLE([sanitizer],
              [AS_HELP_STRING([--enable-sanitizer=address|thread],
                              [build with AddressSanitizer and UBSan, or with
                               ThreadSanitizer])])
AS_CASE([${enable_sanitizer-no}],
        [no], [SANITIZER=],
        [address], [SANITIZER=address,undefined],
        [thread], [SANITIZER=thread],
        [AC_MSG_ERROR([--enable-sanitizer takes 'address' or 'thread'])])
AS_IF([test -n "$SANITIZER"],
      [monarch_flags="-fsanitize=$SANITIZER -fno-sanitize-recover=all -fno-omit-frame-pointer"
       CFLAGS="$CFLAGS $monarch_flags"
       CXXFLAGS="$CXXFLAGS $monarch_flags"
       AC_MSG_CHECKING([whether $CC links with -fsanitize=$SANITIZER])
       AC_LINK_IFELSE([AC_LANG_PROGRAM()], [AC_MSG_RESULT([yes])],
                      [AC_MSG_ERROR([no; install the sanitizer's runtime library])])])
AC_SUBST([SANITIZER])
])

# MONARCH_PREFIX_FLAGS(NAME)
# Sets NAME_CPPFLAGS and NAME_LDFLAGS from NAME_PREFIX. The compiler's own
# directories are left alone: naming them would change the search order.
AC_DEFUN([MONARCH_PREFIX_FLAGS], [
$1_CPPFLAGS=
$1_LDFLAGS=
AS_IF([test "$$1_PREFIX" != /usr],
      [$1_CPPFLAGS="-isystem $$1_PREFIX/include"
       for monarch_dir in "$$1_PREFIX/lib64" "$$1_PREFIX/lib"; do
           AS_IF([test -d "$monarch_dir"],
                 [$1_LDFLAGS="$$1_LDFLAGS -L$monarch_dir -Wl,-rpath,$monarch_dir"])
       done])
AC_SUBST([$1_PREFIX])
AC_SUBST([$1_CPPFLAGS])
AC_SUBST([$1_LDFLAGS])
])

# MONARCH_TRY_LINK(WHAT, CPPFLAGS, LIBS, PROLOGUE, BODY, IF-YES, IF-NO)
AC_DEFUN([MONARCH_TRY_LINK], [
AC_MSG_CHECKING([for $1])
monarch_save_CPPFLAGS=$CPPFLAGS
monarch_save_LIBS=$LIBS
CPPFLAGS="$2 $CPPFLAGS"
LIBS="$3 $LIBS"
AC_LINK_IFELSE([AC_LANG_PROGRAM([[$4]], [[$5]])],
               [monarch_links=yes], [monarch_links=no])
CPPFLAGS=$monarch_save_CPPFLAGS
LIBS=$monarch_save_LIBS
AC_MSG_RESULT([$monarch_links])
AS_IF([test $monarch_links = yes], [$6], [$7])
])

# MONARCH_LEFT_OUT(OPTION, REASON)
# An optional part is missing: an error if --with-OPTION asked for it.
AC_DEFUN([MONARCH_LEFT_OUT], [
AS_IF([test -n "$with_$1"], [AC_MSG_ERROR([--with-$1 was given, but $2])])
$1_summary="no ($2)"
])
