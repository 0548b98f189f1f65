// aarch64: instructions, and the numbers of its ABI. x86_64/processor.h says what each name is for.
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <sys/auxv.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "platform/range.h"

namespace whoholds::platform::processor {

inline constexpr uint16_t kElfMachine = EM_AARCH64;
inline constexpr uint32_t kSeccompArchitecture = AUDIT_ARCH_AARCH64;
inline constexpr uint32_t kCallSlot = R_AARCH64_JUMP_SLOT;
inline constexpr std::array<uint32_t, 2> kAddressSlots = {R_AARCH64_GLOB_DAT, R_AARCH64_ABS64};
inline constexpr uint64_t kHasRestorer = 0;

inline constexpr int kRegisterCount = 98;
inline constexpr int kFpRegister = 29;
inline constexpr int kSpRegister = 31;
inline constexpr std::array kKeptByCalls = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28, kFpRegister};
// mov x8, #139; svc #0
inline constexpr uint64_t kSignalReturn = 0xd400'0001'd280'1168;

inline int64_t CallKernel(int64_t number, int64_t a = 0, int64_t b = 0, int64_t c = 0,
                          int64_t d = 0, int64_t e = 0, int64_t f = 0) {
  register int64_t x8 asm("x8") = number;
  register int64_t x0 asm("x0") = a;
  register int64_t x1 asm("x1") = b;
  register int64_t x2 asm("x2") = c;
  register int64_t x3 asm("x3") = d;
  register int64_t x4 asm("x4") = e;
  register int64_t x5 asm("x5") = f;
  // The kernel puts restart_syscall's number in x8 when it takes up an interrupted wait.
  asm volatile("svc #0"
               : "+r"(x0), "+r"(x8)
               : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
               : "memory");
  return x0;
}

inline void Pause() { asm volatile("yield"); }

// Code that is built with pointer authentication saves it with a signature in its upper bits.
inline uint64_t PlainAddress(uint64_t saved) {
  register uint64_t x30 asm("x30") = saved;
  asm("hint #7" : "+r"(x30));  // xpaclri, which older processors skip.
  return x30;
}

// The arguments are the loader's: the processor's features, and since glibc 2.30 a table with more.
inline void* Resolve(uint64_t resolver) {
  constexpr uint64_t kHasTable = uint64_t{1} << 62;
  const std::array<uint64_t, 3> table = {sizeof table, getauxval(AT_HWCAP), getauxval(AT_HWCAP2)};
  return reinterpret_cast<void* (*)(uint64_t, const void*)>(resolver)(table[1] | kHasTable, &table);
}

inline Range ThreadLocalsAt(uint64_t thread_pointer, uint64_t size) {
  return Range::Of(thread_pointer, size);
}

// Here it is known by its list of robust mutexes, which is empty and so points to itself.
inline std::optional<uint64_t> ThreadRecordShownBy(uint64_t address,
                                                   std::span<const uint64_t, 3> words) {
  constexpr uint64_t kListInRecord = 0xe0;
  constexpr uint64_t kLockFromLink = -uint64_t{32};
  const uint64_t list = address + 8;
  return words[0] == list && words[1] == list && words[2] == kLockFromLink
             ? std::optional(list - kListInRecord)
             : std::nullopt;
}

}  // namespace whoholds::platform::processor

// clang-format off
#define WHOHOLDS_ROUTED_ENTRY(linkage, entry, route) \
  asm(".pushsection .text\n.balign 4\n" linkage " " entry "\n"  \
      ".type " entry ", %function\n" entry ":\n"     \
      ".cfi_startproc\n"                             \
      "hint #34\n" /* bti c */                       \
      "stp x29, x30, [sp, #-32]!\n"                  \
      ".cfi_def_cfa_offset 32\n"                     \
      ".cfi_offset x30, -24\n"                       \
      "stp x0, x1, [sp, #16]\n"                      \
      "mov x2, x30\n"                                \
      "bl " route "\n"                               \
      "mov x16, x0\n"                                \
      "ldp x0, x1, [sp, #16]\n"                      \
      "ldp x29, x30, [sp], #32\n"                    \
      ".cfi_restore x30\n"                           \
      ".cfi_def_cfa_offset 0\n"                      \
      "br x16\n"                                     \
      ".cfi_endproc\n"                               \
      ".size " entry ", . - " entry "\n.popsection")
// clang-format on
