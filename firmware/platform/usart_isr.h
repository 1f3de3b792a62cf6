/* The newer USART and the LPUART, of the L4, G4 and F7: flags in ISR, cleared through ICR. */
#ifndef HIL_USART_ISR_H
#define HIL_USART_ISR_H

#define USART_CR1(base) REGISTER((base) + 0x00u)
#define USART_BRR(base) REGISTER((base) + 0x0Cu)
#define USART_ISR(base) REGISTER((base) + 0x1Cu)
#define USART_ICR(base) REGISTER((base) + 0x20u)
#define USART_RDR(base) REGISTER((base) + 0x24u)
#define USART_TDR(base) REGISTER((base) + 0x28u)
#define USART_CR1_UE    BIT(0)
#define USART_CR1_RE    BIT(2)
#define USART_CR1_TE    BIT(3)
#define USART_ISR_ORE   BIT(3)
#define USART_ISR_RXNE  BIT(5)
#define USART_ISR_TC    BIT(6)
#define USART_ISR_TXE   BIT(7)
#define USART_ICR_ORECF BIT(3)

static inline bool usart_is_idle(uint32_t base)
{
    return USART_ISR(base) & USART_ISR_TC;
}

static inline bool usart_has_room(uint32_t base)
{
    return USART_ISR(base) & USART_ISR_TXE;
}

static inline void usart_write(uint32_t base, uint8_t byte)
{
    USART_TDR(base) = byte;
}

static inline int usart_read(uint32_t base)
{
    const uint32_t status = USART_ISR(base);
    if (status & USART_ISR_ORE) {
        USART_ICR(base) = USART_ICR_ORECF; /* until then, nothing more is received */
    }
    return status & USART_ISR_RXNE ? (uint8_t)USART_RDR(base) : -1;
}

#endif
