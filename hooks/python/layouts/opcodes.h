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
  kEndsStatement = 'P',  // As any write does.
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
     R"(?P.....??....??...?..?.............??????????????....?....?.P...)"
     R"(................??.R....?.ss.f.P.P...n........FaaAaaG..R?ah?LSS?)"
     R"(?.R...?..P.??..hE....???.?h...??......??????????????????????????)"
     R"(????????????????????????????????????????????????????????????????)",
     R"(aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa)"
     R"(aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa)"
     R"(aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa)"
     R"(aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa)"},
    {11,
     R"(?P................................E...B......LLGG......G....P...)"
     R"(...................R......ss.f.P.P...n........Fff.ffG..R...fLSS.)"
     R"(ffR...B...P.B...E........PP...PP.S.....SPPP..bbbb....???????????)"
     R"(????????????????????????????????????????????????????????????????)",
     R"(aaabbbbbbaaaabbabeeeeeeeeeccccaaaaaaaaaeeeeeaaaffaaaaaafkkkkbakk)"
     R"(bbbbaaaabbaabbbbbbaaaaaaaaaabaaeaaaaaaaaaaecaaaaabaafaaaabbaaaab)"
     R"(aaaaaaaaaaaaababaaaaaaaaaeeaaaeekaaaaababbbeaaaaabbbbaaaaaaaaaaa)"
     R"(aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa)"},
    {12,
     R"(?P...............?.........P................................P.ff)"
     R"(ff.................R..L.L.ss.f.P.P...n........FGGPffG..R.R.fLSSL)"
     R"(ffR...B...P.B..LE...P....PS...SPP.......f??......???????????????)"
     R"(????????????????????????????????????????????????????????????????)",
     R"(aaaaaabbbabaabbababbbbbddbaaddaaaadaaadddddddddddaaaaaaadbbbbabb)"
     R"(bbbbaajajjaajjjjjjjaaaaaaaaabbaeaaaaaaaaaajbaaaeeeaaeaaaaabbaaaa)"
     R"(aaaaaaaaaaaaabaaaaaaeaaaaeaaaaabbbaaaabbbaadaaaaaaaaaaaaaaaaaaaa)"
     R"(aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa)"},
    {13,
     R"(?................?..............P...R.PP........................)"
     R"(.S.s..?Ef....BBF.....LLL2..Gn....ffffRRRf...PPSMTPs....?????????)"
     R"(?????????????????????......................................ffff.)"
     R"(...........GG...fPPPPP.........?????????????????????????????????)",
     R"(aaababaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaabdaaaabaaaaaaadaaaabbaaaa)"
     R"(aaaaaaaabaaaabaaaajaaaaaaaaeabaaabbbbaaabaaaeaaaaaaaabaaaaaaaaaa)"
     R"(aaaaaaaaaaaaaaaaaaaaaabbbbbbbbbbbbddddddddddddddddddddbbbbbbbbbj)"
     R"(jjjjjjjjjjjeebbabeeebbddddddbbbaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa)"},
    {14,
     R"(?................?.............P...R.PP........................S)"
     R"(.s...Ef....BBF......LLL2L2..Gn......ffffRRf...PPSMTPs....???????)"
     R"(...........................................ffffBB...............)"
     R"(GG...fPPPPP.........????????????????????????????????????????????)",
     R"(aaafaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaabdaaaafaaaaaaadaadbbaaaaaa)"
     R"(aaaaaabaaaabaaaajaaaaaaaaaaaeaaabaaabbbbaabaaaeaaaaaaaabaaaaaaaa)"
     R"(affffffffffffffdddddddddddddddddddddddbbbbbbbbbbbjjjjjjjjjjjjjaa)"
     R"(eebbabeeebbddddddbbbaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa)"},
    {15,
     R"(?................?...........P...R.PP........................S.s)"
     R"(...Ef.....BBF......LLL2L2..Gn......ffffRRf...PPSMTPs....????????)"
     R"(..............................................fffff..BB.........)"
     R"(....GG....fffPPPPP.........????????????????????????????????????.)",
     R"(aaafbaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaabdaaaafaaaaaaadaadbbaaaaaaaa)"
     R"(aaaababaaabaaaajaaaaaaaaaaaeaaabaaabbbbaabaaaeaaaaaaaabaaaaaaaaa)"
     R"(bfffffffffffffffdddddddbbddddddddddddddddbbbbbbbbbbbbbbjjjjjjjjj)"
     R"(jjjjeebbbbbbbeeebbddddddbbbaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa)"},
});
// clang-format on

}  // namespace whoholds::hooks::python
