#include "platform/linux/stack_switch.h"

asm(R"(
  .pushsection .text.hot, "ax"
  .globl whoholds_call_on_stack, whoholds_leave_stack
  .hidden whoholds_call_on_stack, whoholds_leave_stack
  .type whoholds_call_on_stack, @function
whoholds_call_on_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rcx)
  mov %rsp, %rbx
  mov %rdx, %rsp
  call *%rsi
  mov %rbx, %rsp
  xor %eax, %eax
1:
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
whoholds_leave_stack:
  mov %rdi, %rsp
  mov $1, %eax
  jmp 1b
  .popsection
)");
