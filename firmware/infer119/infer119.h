/* Two classifiers of motor vibration. Each writes its three int8 scores and returns the best class. */
#ifndef INFER119_H
#define INFER119_H

#include <stdint.h>

#define INFER119_CLASSES 3
#define INFER119_FAILED  (-1) /* in place of a class, when a kernel reports an error */

int classify_a(const float *features, int8_t out[INFER119_CLASSES]);
int classify_b(const float *spectrum, int8_t out[INFER119_CLASSES]);

#endif
