/* The older USART, of the F1 and F4: one status register, one data register. */
#ifndef HIL_USART_SR_DR_H
#define HIL_USART_SR_DR_H

#define USART_SR(base)  REGISTER((base) + 0x00u)
#define USART_DR(base)  REGISTER((base) + 0x04u)
#define USART_BRR(base) REGISTER((base) + 0x08u)
#define USART_CR1(base) REGISTER((base) + 0x0Cu)
#define USART_SR_ORE    BIT(3)
#define USART_SR_RXNE   BIT(5)
#define USART_SR_TC     BIT(6)
#define USART_SR_TXE    BIT(7)
#define USART_CR1_RE    BIT(2)
#define USART_CR1_TE    BIT(3)
#define USART_CR1_UE    BIT(13)

static inline bool usart_is_idle(uint32_t base)
{
    return USART_SR(base) & USART_SR_TC;
}

static inline bool usart_has_room(uint32_t base)
{
    return USART_SR(base) & USART_SR_TXE;
}

static inline void usart_write(uint32_t base, uint8_t byte)
{
    USART_DR(base) = byte;
}

static inline int usart_read(uint32_t base)
{
    const uint32_t status = USART_SR(base);
    if (!(status & (USART_SR_RXNE | USART_SR_ORE))) {
        return -1;
    }
    /* Reading SR and then DR clears an overrun, which can be set with no byte waiting. */
    const uint8_t byte = (uint8_t)USART_DR(base);
    return status & USART_SR_RXNE ? byte : -1;
}

#endif
