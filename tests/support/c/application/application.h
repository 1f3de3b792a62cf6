/* An application in the shape of a CubeMX project. Its model is a ReLU over six values. */
#ifndef APPLICATION_H
#define APPLICATION_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KEPT              __attribute__((used, noinline))
#define INLINED           __attribute__((always_inline)) inline
#define REGISTER(address) (*(volatile uint32_t *)(address))

enum { SIZE = 6, ZERO_POINT = -5 };
#define SCALE 0.03f

/* platform.c */
void set_clock(void);
void start_tick(void);
void start_uart(void);
void start_watchdogs(void);
void refresh_watchdogs(void);
void delay_ms(uint32_t count);
void print(const char *text);

/* model.c */
void set_up_model(void);
int invoke(const int8_t *input, int8_t *output);
void use_model(void);

/* classifier.cpp */
void use_classifier(void);

#ifdef __cplusplus
}
#endif
#endif
