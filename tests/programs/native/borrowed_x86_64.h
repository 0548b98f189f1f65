// borrowed.c's part for x86-64.
#pragma once

#include <stdint.h>

struct State {
  uint64_t general[15];  // rax, rdi, rsi, rdx, r10, r8, rcx, r11, and the others
  uint64_t flags;
  uint64_t red_zone[16];
  uint64_t vectors[16][2];
};
enum { kResult = 0, kFlags = 0x401 };
static int IsChangedByCall(int index) { return index == 0 || index == 6 || index == 7; }

__asm__(
    ".macro each_general action\n"
    "  .set at, 0\n"
    "  .irp r, rax, rdi, rsi, rdx, r10, r8, rcx, r11, r9, rbx, rbp, r12, r13, r14, r15\n"
    "    \\action \\r\n"
    "    .set at, at + 8\n"
    "  .endr\n"
    ".endm\n"
    ".macro load r; mov before + at(%rip), %\\r; .endm\n"
    ".macro store r; mov %\\r, after + at(%rip); .endm\n"
    ".text\n"
    "Hold:\n"
    "  push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
    "  .irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
    "    mov before + 128 + 8 * \\i(%rip), %rax; mov %rax, -128 + 8 * \\i(%rsp)\n"
    "    movups before + 256 + 16 * \\i(%rip), %xmm\\i\n"
    "  .endr\n"
    "  each_general load\n"
    "  cmpq $0, turns(%rip)\n"
    "  stc; std\n"
    "  jnz 1f\n"
    "  syscall\n"
    "  jmp 2f\n"
    "1:decq turns(%rip)\n"
    "  jnz 1b\n"
    "2:each_general store\n"
    "  .irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
    "    mov -128 + 8 * \\i(%rsp), %rax; mov %rax, after + 128 + 8 * \\i(%rip)\n"
    "    movups %xmm\\i, after + 256 + 16 * \\i(%rip)\n"
    "  .endr\n"
    "  pushfq; pop after + 120(%rip)\n"
    "  cld\n"
    "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx\n"
    "  ret\n");
