/* SPDX-License-Identifier: BSD-3-Clause */

/* A singly linked queue. UCS installs its types, but not its operations. */

#ifndef UCT_MONARCH_UCX_QUEUE_H_
#define UCT_MONARCH_UCX_QUEUE_H_

#include "ucx/util.h"

#include <ucs/datastruct/queue_types.h>

static UCS_F_ALWAYS_INLINE void uct_monarch_queue_init(ucs_queue_head_t *queue)
{
    queue->head  = NULL;
    queue->ptail = &queue->head;
}

static UCS_F_ALWAYS_INLINE int
uct_monarch_queue_is_empty(const ucs_queue_head_t *queue)
{
    return queue->head == NULL;
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_queue_push(ucs_queue_head_t *queue, ucs_queue_elem_t *elem)
{
    elem->next    = NULL;
    *queue->ptail = elem;
    queue->ptail  = &elem->next;
}

static inline void
uct_monarch_queue_push_head(ucs_queue_head_t *queue, ucs_queue_elem_t *elem)
{
    elem->next  = queue->head;
    queue->head = elem;
    if (elem->next == NULL) {
        queue->ptail = &elem->next;
    }
}

/* Removes and returns the element that `iter` points to. */
static UCS_F_ALWAYS_INLINE ucs_queue_elem_t *
uct_monarch_queue_del(ucs_queue_head_t *queue, ucs_queue_iter_t iter)
{
    ucs_queue_elem_t *elem = *iter;

    *iter = elem->next;
    if (elem->next == NULL) {
        queue->ptail = iter;
    }

    return elem;
}

/* Returns NULL if the queue is empty. */
static UCS_F_ALWAYS_INLINE ucs_queue_elem_t *
uct_monarch_queue_pull(ucs_queue_head_t *queue)
{
    return (queue->head != NULL) ? uct_monarch_queue_del(queue, &queue->head) :
                                   NULL;
}

/* Moves all elements of `from` to the end of `queue`. */
static inline void
uct_monarch_queue_splice(ucs_queue_head_t *queue, ucs_queue_head_t *from)
{
    if (from->head != NULL) {
        *queue->ptail = from->head;
        queue->ptail  = from->ptail;
        uct_monarch_queue_init(from);
    }
}

/* Takes a link out of its list, if any, and leaves it linked to itself. */
static inline void uct_monarch_list_unlink(ucs_list_link_t *link)
{
    ucs_list_del(link);
    ucs_list_head_init(link);
}

/* Appends a link that is linked to itself; one that is in a list stays. */
static inline void
uct_monarch_list_add_once(ucs_list_link_t *list, ucs_list_link_t *link)
{
    if (ucs_list_is_empty(link)) {
        ucs_list_add_tail(list, link);
    }
}

#endif
