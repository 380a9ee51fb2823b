/* SPDX-License-Identifier: BSD-3-Clause */

/* Asks for an SRD queue pair with no protection domain, which UCT cannot. */

#include "md/efa.h"

int main(void)
{
    /* With no context either, any call into libefa would crash. */
    uct_monarch_device_t device        = {.name = "efa_0"};
    uct_monarch_efa_qp_params_t params = {.pd = NULL};
    struct ibv_qp *qp;

    return uct_monarch_efa_create_qp(&device, &params, &qp) !=
           UCS_ERR_INVALID_PARAM;
}
