// borrowed.c's part for aarch64. Where there is SVE, the loop also checks a predicate register.
#pragma once

#include <stdint.h>

struct State {
  uint64_t general[28];  // x8, x0 to x7, and x9 to x27
  uint64_t flags;
  uint64_t red_zone[1];  // There is none, so this stands for the predicate.
  uint64_t vectors[32][2];
};
enum { kResult = 1, kFlags = 0x60000000 };
static int IsChangedByCall(int index) { return index <= 1; }

__asm__(
    ".arch_extension sve\n"
    ".macro each_register general, vector\n"
    "  .set at, 0\n"
    "  .irp r, 8,0,1,2,3,4,5,6,7,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27\n"
    "    \\general x\\r, [x30, #at]\n"
    "    .set at, at + 8\n"
    "  .endr\n"
    "  .set at, at + 16\n"
    "  .irp r, "
    "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    "    \\vector q\\r, [x30, #at]\n"
    "    .set at, at + 16\n"
    "  .endr\n"
    ".endm\n"
    ".macro kept action\n"
    "  .set at, 0\n"
    "  .irp r, x19,x20,x21,x22,x23,x24,x25,x26,x27,x28,x29,x30,d8,d9,d10,d11,d12,d13,d14,d15\n"
    "    \\action \\r, [sp, #at]\n"
    "    .set at, at + 8\n"
    "  .endr\n"
    ".endm\n"
    ".macro address name; adrp x30, \\name; add x30, x30, :lo12:\\name; .endm\n"
    ".text\n"
    ".balign 4\n"
    "Hold:\n"
    "  sub sp, sp, #160; kept str\n"
    "  mov x0, #16; bl getauxval\n"  // AT_HWCAP, whose bit 22 is for SVE.
    "  address turns; ldr x28, [x30]\n"
    "  cmp x28, #0; csel x29, xzr, x0, eq\n"
    "  address before; each_register ldr, ldr\n"
    "  tbz x29, #22, 1f\n"
    "  ptrue p3.b, vl7\n"
    "1:cmp xzr, xzr\n"
    "  cbnz x28, 2f\n"
    "  svc #0\n"
    "  b 3f\n"
    "2:sub x28, x28, #1\n"
    "  cbnz x28, 2b\n"
    "3:address after; each_register str, str\n"
    "  mrs x0, nzcv; str x0, [x30, #224]\n"
    "  mov x1, #7\n"
    "  tbz x29, #22, 4f\n"
    "  cntp x1, p3, p3.b\n"
    "4:mov x2, x30; address before; ldr x0, [x30, #232]\n"
    "  add x0, x0, x1; sub x0, x0, #7; str x0, [x2, #232]\n"
    "  kept ldr; add sp, sp, #160\n"
    "  ret\n");
