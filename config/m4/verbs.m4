# SPDX-License-Identifier: BSD-3-Clause

# MONARCH_VERBS
# Sets VERBS_PREFIX, VERBS_CPPFLAGS and VERBS_LDFLAGS, and the conditionals and
# defines HAVE_MLX5 and HAVE_EFA; also defines HAVE_EFA_WRITE and HAVE_EFA_DIRECT.
AC_DEFUN([MONARCH_VERBS], [
AC_ARG_WITH([verbs],
            [AS_HELP_STRING([--with-verbs=PREFIX],
                            [where rdma-core is installed (default: beside UCX,
                             else /usr)])])
AS_CASE([${with_verbs-yes}],
        [no], [AC_MSG_ERROR([every transport needs libibverbs])],
        [yes], [VERBS_PREFIX=/usr
                AS_IF([test -r "$UCX_PREFIX/include/infiniband/verbs.h"],
                      [VERBS_PREFIX=$UCX_PREFIX])],
        [VERBS_PREFIX=$(readlink -m "$with_verbs")])
MONARCH_PREFIX_FLAGS([VERBS])

AS_IF([test "$VERBS_PREFIX" != "$UCX_PREFIX" && test "$UCX_PREFIX" != /usr &&
       test -r "$UCX_PREFIX/include/infiniband/verbs.h"],
      [AC_MSG_ERROR([the rdma-core in $UCX_PREFIX would hide that in $VERBS_PREFIX; leave out --with-verbs])])

MONARCH_TRY_LINK([libibverbs], [$VERBS_CPPFLAGS], [$VERBS_LDFLAGS -libverbs],
                 [#include <infiniband/verbs.h>],
                 [ibv_query_gid_ex(0, 0, 0, 0, 0); ibv_is_fork_initialized();], [],
                 [AC_MSG_ERROR([no rdma-core 35 or later in $VERBS_PREFIX; install libibverbs-dev, or use --with-verbs=PREFIX])])

MONARCH_TRY_LINK([link speeds above NDR], [$VERBS_CPPFLAGS], [],
                 [#include <infiniband/verbs.h>],
                 [return (struct ibv_port_attr){0}.active_speed_ex;],
                 [AC_DEFINE([HAVE_ACTIVE_SPEED_EX], [1],
                            [Define if a port reports speeds above NDR.])])

_MONARCH_PROVIDER([mlx5], [MLX5], [mlx5dv_create_qp(0, 0, 0)])
MONARCH_TRY_LINK([placement out of order in libmlx5], [$VERBS_CPPFLAGS], [],
                 [#include <infiniband/mlx5dv.h>],
                 [return MLX5DV_QP_CREATE_OOO_DP;],
                 [AC_DEFINE([HAVE_MLX5_OOO], [1],
                            [Define if libmlx5 has MLX5DV_QP_CREATE_OOO_DP.])])
MONARCH_TRY_LINK([ibv_query_qp_data_in_order], [$VERBS_CPPFLAGS],
                 [$VERBS_LDFLAGS -libverbs], [#include <infiniband/verbs.h>],
                 [ibv_query_qp_data_in_order(0, 0, 0);],
                 [AC_DEFINE([HAVE_DATA_IN_ORDER], [1],
                            [Define if libibverbs has ibv_query_qp_data_in_order.])])
_MONARCH_PROVIDER([efa], [EFA], [efadv_create_qp_ex(0, 0, 0, 0)])
AS_IF([test "$efa_summary" = yes],
      [_MONARCH_EFA_PART([WRITE], [RDMA write],
                         [return EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE])
       _MONARCH_EFA_PART([DIRECT], [direct access to the rings],
                         [struct efadv_cq_attr cq = {.doorbell = 0};
                          efadv_query_cq(0, &cq, 0); efadv_query_qp_wqs(0, 0, 0, 0)])])
])

# _MONARCH_EFA_PART(NAME, WHAT, CODE)
AC_DEFUN([_MONARCH_EFA_PART], [
MONARCH_TRY_LINK([$2 in libefa], [$VERBS_CPPFLAGS], [$VERBS_LDFLAGS -lefa -libverbs],
                 [#include <infiniband/efadv.h>], [$3;],
                 [AC_DEFINE([HAVE_EFA_$1], [1], [Define if libefa has $2.])],
                 [efa_summary="$efa_summary; no $2 (libefa is too old)"])
])

# _MONARCH_PROVIDER(name, NAME, CALL)
AC_DEFUN([_MONARCH_PROVIDER], [
AC_ARG_WITH([$1],
            [AS_HELP_STRING([--without-$1],
                            [leave out the transport that needs lib$1])])
$1_summary="no (--without-$1)"
AS_IF([test "$with_$1" != no],
      [MONARCH_TRY_LINK([lib$1], [$VERBS_CPPFLAGS], [$VERBS_LDFLAGS -l$1 -libverbs],
                        [#include <infiniband/$1dv.h>], [$3;],
                        [$1_summary=yes
                         AC_DEFINE([HAVE_$2], [1], [Define if lib$1 is used.])],
                        [MONARCH_LEFT_OUT([$1], [rdma-core has no lib$1])])])
AM_CONDITIONAL([HAVE_$2], [test "$$1_summary" = yes])
])
