#include "platform/linux/stack_switch.h"

asm(R"(
  .pushsection .text
  .balign 4
  .globl whoholds_call_on_stack, whoholds_leave_stack
  .hidden whoholds_call_on_stack, whoholds_leave_stack
  .type whoholds_call_on_stack, %function
whoholds_call_on_stack:
  stp x29, x30, [sp, #-160]!
  stp x19, x20, [sp, #16]; stp x21, x22, [sp, #32]; stp x23, x24, [sp, #48]
  stp x25, x26, [sp, #64]; stp x27, x28, [sp, #80]
  stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]
  stp d14, d15, [sp, #144]
  mov x19, sp
  str x19, [x3]
  mov sp, x2
  blr x1
  mov sp, x19
  mov w0, #0
1:
  ldp x19, x20, [sp, #16]; ldp x21, x22, [sp, #32]; ldp x23, x24, [sp, #48]
  ldp x25, x26, [sp, #64]; ldp x27, x28, [sp, #80]
  ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]
  ldp d14, d15, [sp, #144]
  ldp x29, x30, [sp], #160
  ret
whoholds_leave_stack:
  mov sp, x0
  mov w0, #1
  b 1b
  .popsection
)");
