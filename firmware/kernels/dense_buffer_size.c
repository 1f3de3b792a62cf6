/* Arm's per-channel dense kernel has no size function of its own. This one lets a replacement bring one. */
#include "cmsis_nn_compat.h"

#ifndef HIL_HAS_ARM_FULLY_CONNECTED_PER_CHANNEL_S8_GET_BUFFER_SIZE
int32_t arm_fully_connected_per_channel_s8_get_buffer_size(const cmsis_nn_dims *filter_dims)
{
    return arm_fully_connected_s8_get_buffer_size(filter_dims);
}
#endif
