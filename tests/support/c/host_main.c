/* Runs a classify_b on the host, with no part of hil. Exits with 0 if every byte and every class is right. */
#undef main
#include <string.h>

#include "stored.h"

int classify_b(const float *window, int8_t scores[3]);

int main(void)
{
    for (int n = 0; n < N_TEST; n++) {
        const int8_t *stored = &B_TFL[3 * n];
        int8_t scores[3] = {0};
        const int best = classify_b(&B_TEST_X[B_IN * n], scores);

        if (memcmp(scores, stored, 3) || best < 0 || best > 2) {
            return 1;
        }
        for (int other = 0; other < 3; other++) {
            if (stored[other] > stored[best]) {
                return 1;
            }
        }
    }
    return 0;
}
