/* Starts Arm's MPS2 board with a Cortex-M4, as QEMU has it. Output goes through semihosting. */
#include <stdint.h>

#define TOP_OF_RAM 0x20400000
#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xE000ED88)
#define FPU_FULL_ACCESS (0xFu << 20)

void _start(void);

static void on_reset(void) {
  COPROCESSOR_ACCESS |= FPU_FULL_ACCESS;
  __asm volatile("dsb\nisb");
  _start();
}

__attribute__((section(".vectors"), used)) static const struct {
  uintptr_t stack;
  void (*reset)(void);
} vector_table = {TOP_OF_RAM, on_reset};
