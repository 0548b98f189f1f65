// What each opcode of each CPython does to variables and to the flow of control, specialised ones
// included. tests/layouts/opcodes.py prints a version's row, and a test holds the row against that.

#pragma once

#include <array>
#include <string_view>

namespace whoholds::hooks::python {

enum class Effect : char {
  kNone = '.',
  kUnknown = '?',
  kExtendsArgument = 'E',
  kLeaves = 'R',
  // On local variables. Those that name two have one in each half of their argument.
  kReads = 'L',
  kWrites = 'S',
  kReadsTwo = '2',
  kWritesAndReads = 'M',
  kWritesTwo = 'T',
  // On a script's globals.
  kReadsName = 'n',
  kWritesName = 's',
  kReadsGlobal = 'G',
  // Jumps. Those in capitals are always taken.
  kMayJumpForward = 'f',
  kJumpsForward = 'F',
  kMayJumpBack = 'b',
  kJumpsBack = 'B',
  kMayJumpTo = 'a',
  kJumpsTo = 'A',
  kSetsHandler = 'h',  // For the instructions up to its target.
};

struct Opcodes {
  int minor;
  std::string_view effects;  // By opcode.
  std::string_view caches;   // How many words follow the instruction, where 'a' is none.
};

// clang-format off
inline constexpr auto kOpcodes = std::to_array<Opcodes>({
    {10,
     R"(?......??....??...?..?.............??????????????....?....?.....)"
     R"(................??.R....?.ss.f.......n........FaaAaaG..R?ah?LSS?)"
     R"(?.R...?....??..hE....???.?h...??......??????????????????????????)"
     R"(????????????????????????????????????????????????????????????????)",
     R"(aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa)"
     R"(aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa)"
     R"(aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa)"
     R"(aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa)"},
    {11,
     R"(?.................................E...B......LLGG......G........)"
     R"(...................R......ss.f.......n........Fff.ffG..R...fLSS.)"
     R"(ffR...B.....B...E................S.....S.....bbbb....???????????)"
     R"(????????????????????????????????????????????????????????????????)",
     R"(aaabbbbbbaaaabbabeeeeeeeeeccccaaaaaaaaaeeeeeaaaffaaaaaafkkkkbakk)"
     R"(bbbbaaaabbaabbbbbbaaaaaaaaaabaaeaaaaaaaaaaecaaaaabaafaaaabbaaaab)"
     R"(aaaaaaaaaaaaababaaaaaaaaaeeaaaeekaaaaababbbeaaaaabbbbaaaaaaaaaaa)"
     R"(aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa)"},
    {12,
     R"(?................?............................................ff)"
     R"(ff.................R..L.L.ss.f.......n........FGG.ffG..R.R.fLSSL)"
     R"(ffR...B.....B..LE.........S...S.........f??......???????????????)"
     R"(????????????????????????????????????????????????????????????????)",
     R"(aaaaaabbbabaabbababbbbbddbaaddaaaadaaadddddddddddaaaaaaadbbbbabb)"
     R"(bbbbaajajjaajjjjjjjaaaaaaaaabbaeaaaaaaaaaajbaaaeeeaaeaaaaabbaaaa)"
     R"(aaaaaaaaaaaaabaaaaaaeaaaaeaaaaabbbaaaabbbaadaaaaaaaaaaaaaaaaaaaa)"
     R"(aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa)"},
    {13,
     R"(?................?..................R...........................)"
     R"(.S.s..?Ef....BBF.....LLL2..Gn....ffffRRRf.....SMT.s....?????????)"
     R"(?????????????????????......................................ffff.)"
     R"(...........GG...f..............?????????????????????????????????)",
     R"(aaababaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaabdaaaabaaaaaaadaaaabbaaaa)"
     R"(aaaaaaaabaaaabaaaajaaaaaaaaeabaaabbbbaaabaaaeaaaaaaaabaaaaaaaaaa)"
     R"(aaaaaaaaaaaaaaaaaaaaaabbbbbbbbbbbbddddddddddddddddddddbbbbbbbbbj)"
     R"(jjjjjjjjjjjeebbabeeebbddddddbbbaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa)"},
    {14,
     R"(?................?.................R...........................S)"
     R"(.s...Ef....BBF......LLL2L2..Gn......ffffRRf.....SMT.s....???????)"
     R"(...........................................ffffBB...............)"
     R"(GG...f..............????????????????????????????????????????????)",
     R"(aaafaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaabdaaaafaaaaaaadaadbbaaaaaa)"
     R"(aaaaaabaaaabaaaajaaaaaaaaaaaeaaabaaabbbbaabaaaeaaaaaaaabaaaaaaaa)"
     R"(affffffffffffffdddddddddddddddddddddddbbbbbbbbbbbjjjjjjjjjjjjjaa)"
     R"(eebbabeeebbddddddbbbaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa)"},
});
// clang-format on

}  // namespace whoholds::hooks::python
