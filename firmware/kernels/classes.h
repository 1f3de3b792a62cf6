/* Which class a model's outputs stand for, as hil/model/classes.py defines it. */
#ifndef HIL_CLASSES_H
#define HIL_CLASSES_H

#include <stdint.h>

/* Defines `name`, a function for hil_model_t.class_of over `count` outputs of `type`. The first of the
 * largest outputs wins. A single output is class 1 above `highest_of_class_0`. */
#define HIL_DEFINE_CLASS_OF(name, type, count, highest_of_class_0)                                           \
    static int32_t name(const void *outputs)                                                                 \
    {                                                                                                        \
        typedef type unaligned_t __attribute__((aligned(1), may_alias));                                     \
        const unaligned_t *scores = outputs;                                                                 \
        const int64_t threshold = (highest_of_class_0);                                                      \
        int32_t best = 0;                                                                                    \
                                                                                                             \
        for (int32_t candidate = 1; candidate < (count); candidate++) {                                      \
            if (scores[candidate] > scores[best]) {                                                          \
                best = candidate;                                                                            \
            }                                                                                                \
        }                                                                                                    \
        return (count) == 1 ? scores[0] > threshold : best;                                                  \
    }

#endif
