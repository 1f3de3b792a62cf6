/* ST's flash accelerator on the F4, L4, L4+ and G4: prefetch and two caches. Part of their clock_steps.h. */

/* FLASH_ACR is never written whole: on the G4, its bit 18 keeps the debugger connected. */
static void start_art(bool prefetch)
{
    const uint32_t caches = FLASH_ACR_ICEN | FLASH_ACR_DCEN, resets = FLASH_ACR_ICRST | FLASH_ACR_DCRST;
    const uint32_t rest = FLASH_ACR & ~(caches | resets | FLASH_ACR_PRFTEN);
    /* The caches may hold lines of the image before this one, and can be emptied only while off. */
    FLASH_ACR = rest;
    FLASH_ACR = rest | resets;
    FLASH_ACR = rest;
    FLASH_ACR = rest | caches | (prefetch ? FLASH_ACR_PRFTEN : 0);
}

static void read_flash_accelerator(clock_state_t *state)
{
    const uint32_t acr = FLASH_ACR;
    state->prefetch = acr & FLASH_ACR_PRFTEN;
    state->caches = (acr & FLASH_ACR_ICEN) && (acr & FLASH_ACR_DCEN);
}
