/* ST's flash accelerator on the F4, L4, L4+ and G4: prefetch and two caches. Part of their clock_steps.h. */

/* FLASH_ACR is never written whole: on the G4, its bit 18 keeps the debugger connected. */
void empty_caches(void)
{
    const uint32_t before = FLASH_ACR;
    const uint32_t off = before & ~(FLASH_ACR_ICEN | FLASH_ACR_DCEN); /* they can be emptied only while off */
    FLASH_ACR = off;
    FLASH_ACR = off | FLASH_ACR_ICRST | FLASH_ACR_DCRST;
    FLASH_ACR = off;
    FLASH_ACR = before;
}

static void start_art(bool prefetch)
{
    empty_caches(); /* they may hold lines of the image before this one */
    replace_bits(&FLASH_ACR, FLASH_ACR_PRFTEN,
                 FLASH_ACR_ICEN | FLASH_ACR_DCEN | (prefetch ? FLASH_ACR_PRFTEN : 0));
}

static void read_flash_accelerator(clock_state_t *state)
{
    const uint32_t acr = FLASH_ACR;
    state->prefetch = acr & FLASH_ACR_PRFTEN;
    state->caches = (acr & FLASH_ACR_ICEN) && (acr & FLASH_ACR_DCEN);
}
