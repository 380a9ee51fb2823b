/* SPDX-License-Identifier: BSD-3-Clause */

/* Keys that must reach nothing. */

#ifndef MONARCH_TEST_KEYS_H_
#define MONARCH_TEST_KEYS_H_

#include "entity.h"

/* The write fails its endpoint, and `remote` stays as it is. */
void check_write_refused(entity &sender, buffer &remote, remote_memory place);

/* Deregister it, and have its keys revoked for good. */
void invalidate(buffer &memory);

#endif
