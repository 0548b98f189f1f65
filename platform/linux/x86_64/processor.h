// x86-64: instructions, and the numbers of its ABI.
#pragma once

#include <elf.h>
#include <linux/audit.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "platform/range.h"

namespace whoholds::platform::processor {

inline constexpr uint16_t kElfMachine = EM_X86_64;
inline constexpr uint32_t kSeccompArchitecture = AUDIT_ARCH_X86_64;
// The relocations that put a symbol's address in a slot: for calls, and for any other use.
inline constexpr uint32_t kCallSlot = R_X86_64_JUMP_SLOT;
inline constexpr std::array<uint32_t, 2> kAddressSlots = {R_X86_64_GLOB_DAT, R_X86_64_64};
// The kernel's rt_sigaction wants a way back from the handler.
inline constexpr uint64_t kHasRestorer = 0x04000000;

// As DWARF numbers them. The count is libgcc's.
inline constexpr int kRegisterCount = 18;
inline constexpr int kFpRegister = 6;
inline constexpr int kSpRegister = 7;
inline constexpr std::array kKeptByCalls = {3, kFpRegister, 12, 13, 14, 15};
// The code that a signal's handler returns to: mov $15, %rax; syscall
inline constexpr uint64_t kSignalReturn = 0x0f00'0000'0fc0'c748;

inline int64_t CallKernel(int64_t number, int64_t a = 0, int64_t b = 0, int64_t c = 0,
                          int64_t d = 0, int64_t e = 0, int64_t f = 0) {
  register int64_t r10 asm("r10") = d;
  register int64_t r8 asm("r8") = e;
  register int64_t r9 asm("r9") = f;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}

// For a loop that waits for another thread.
inline void Pause() { __builtin_ia32_pause(); }

// Of a return address that was read from the stack.
inline uint64_t PlainAddress(uint64_t saved) { return saved; }

// Asks an IFUNC symbol's resolver for its function.
inline void* Resolve(uint64_t resolver) { return reinterpret_cast<void* (*)()>(resolver)(); }

inline Range ThreadLocalsAt(uint64_t thread_pointer, uint64_t size) {
  return {thread_pointer - size, thread_pointer};
}

// Where glibc's record of a thread begins, if `words` are those at `address` and show that it does.
// The record points to itself twice.
inline std::optional<uint64_t> ThreadRecordShownBy(uint64_t address,
                                                   std::span<const uint64_t, 3> words) {
  return address % 64 == 0 && words[0] == address && words[2] == address ? std::optional(address)
                                                                         : std::nullopt;
}

}  // namespace whoholds::platform::processor

// Defines `entry`, which calls route(first argument, second argument, return address) and jumps to
// the function that this returns. That function then sees the entry's caller as its own.
// clang-format off
#define WHOHOLDS_ROUTED_ENTRY(linkage, entry, route) \
  asm(".pushsection .text\n" linkage " " entry "\n"  \
      ".type " entry ", @function\n" entry ":\n"     \
      ".cfi_startproc\n"                             \
      "endbr64\n"                                    \
      "mov (%rsp), %rdx\n"                           \
      "push %rdi; push %rsi; push %rdx\n"            \
      ".cfi_adjust_cfa_offset 24\n"                  \
      "call " route "\n"                             \
      "pop %rdx; pop %rsi; pop %rdi\n"               \
      ".cfi_adjust_cfa_offset -24\n"                 \
      "jmp *%rax\n"                                  \
      ".cfi_endproc\n"                               \
      ".size " entry ", . - " entry "\n.popsection")
// clang-format on
