/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/deadline.h"

#include <math.h>
#include <stddef.h>

static void uct_monarch_deadline_link(uct_monarch_deadline_t **link,
                                      uct_monarch_deadline_t *deadline)
{
    *link = deadline;
    if (deadline != NULL) {
        deadline->link = link;
    }
}

/* Joins two trees, either of which may be empty. Their siblings do not count.
 */
static uct_monarch_deadline_t *
uct_monarch_deadline_meld(uct_monarch_deadline_t *a, uct_monarch_deadline_t *b)
{
    uct_monarch_deadline_t *root, *other;

    if ((a == NULL) || (b == NULL)) {
        return (a != NULL) ? a : b;
    }

    root  = (a->when <= b->when) ? a : b;
    other = (root == a) ? b : a;
    uct_monarch_deadline_link(&other->sibling, root->child);
    uct_monarch_deadline_link(&root->child, other);
    return root;
}

/* Joins a list of trees: in pairs, and then the pairs from the last one on. */
static uct_monarch_deadline_t *
uct_monarch_deadline_meld_all(uct_monarch_deadline_t *first)
{
    uct_monarch_deadline_t *pairs = NULL, *root = NULL, *tree, *second, *next;

    for (; first != NULL; first = next) {
        second        = first->sibling;
        next          = (second != NULL) ? second->sibling : NULL;
        tree          = uct_monarch_deadline_meld(first, second);
        tree->sibling = pairs;
        pairs         = tree;
    }

    for (; pairs != NULL; pairs = next) {
        next = pairs->sibling;
        root = uct_monarch_deadline_meld(root, pairs);
    }

    return root;
}

void uct_monarch_deadline_set(uct_monarch_deadline_t **heap,
                              uct_monarch_deadline_t *deadline, double when)
{
    uct_monarch_deadline_t *root = *heap;

    if (!isinf(deadline->when)) {
        uct_monarch_deadline_link(deadline->link, deadline->sibling);
        root = uct_monarch_deadline_meld(
                *heap, uct_monarch_deadline_meld_all(deadline->child));
    }

    deadline->when  = when;
    deadline->child = NULL;
    root = uct_monarch_deadline_meld(root, isinf(when) ? NULL : deadline);
    uct_monarch_deadline_link(heap, root);
    if (root != NULL) {
        root->sibling = NULL;
    }
}
