// Written by scripts/unicode_tables.py. The ranges are sorted.
#pragma once

#include <array>
#include <string_view>

namespace isotone {

struct CharacterRange {
  char32_t first = 0;
  char32_t last = 0;
  char32_t stand_in = 0;
};

inline constexpr auto kNewCharacters = std::to_array<CharacterRange>({
    {0x00897, 0x00897, 0x00898}, {0x00CF3, 0x00CF3, 0x00D00}, {0x00ECE, 0x00ECE, 0x00ECD},
    {0x01B4E, 0x01B4F, 0x01B5A}, {0x01B7F, 0x01B7F, 0x01B7E}, {0x01C89, 0x01C89, 0x01C90},
    {0x01C8A, 0x01C8A, 0x01C88}, {0x02427, 0x02429, 0x02426}, {0x02FFC, 0x02FFF, 0x02FFB},
    {0x031E4, 0x031E5, 0x031E3}, {0x031EF, 0x031EF, 0x031E3}, {0x0A7CB, 0x0A7CC, 0x0A7C9},
    {0x0A7CD, 0x0A7CD, 0x0A7CA}, {0x0A7DA, 0x0A7DA, 0x0A7D8}, {0x0A7DB, 0x0A7DB, 0x0A7D9},
    {0x0A7DC, 0x0A7DC, 0x0A7D8}, {0x105C0, 0x105F3, 0x10600}, {0x10D40, 0x10D49, 0x10D39},
    {0x10D4A, 0x10D4D, 0x10D23}, {0x10D4E, 0x10D4E, 0x107BA}, {0x10D4F, 0x10D4F, 0x10D23},
    {0x10D50, 0x10D65, 0x10CB2}, {0x10D69, 0x10D6D, 0x10D27}, {0x10D6E, 0x10D6E, 0x10EAD},
    {0x10D6F, 0x10D6F, 0x107BA}, {0x10D70, 0x10D85, 0x10CF2}, {0x10D8E, 0x10D8F, 0x10AC8},
    {0x10EC2, 0x10EC4, 0x10EB1}, {0x10EFC, 0x10EFF, 0x10F46}, {0x1123F, 0x11240, 0x1122B},
    {0x11241, 0x11241, 0x1123E}, {0x11380, 0x11389, 0x11361}, {0x1138B, 0x1138B, 0x11361},
    {0x1138E, 0x1138E, 0x11361}, {0x11390, 0x113B5, 0x11361}, {0x113B7, 0x113B7, 0x11400},
    {0x113B8, 0x113C0, 0x11374}, {0x113C2, 0x113C2, 0x11374}, {0x113C5, 0x113C5, 0x11374},
    {0x113C7, 0x113CA, 0x11374}, {0x113CC, 0x113D0, 0x11374}, {0x113D1, 0x113D1, 0x11400},
    {0x113D2, 0x113D2, 0x11374}, {0x113D3, 0x113D3, 0x11400}, {0x113D4, 0x113D5, 0x1144B},
    {0x113D7, 0x113D8, 0x1144B}, {0x113E1, 0x113E2, 0x11435}, {0x116D0, 0x116E3, 0x116C9},
    {0x11B00, 0x11B09, 0x11AA2}, {0x11BC0, 0x11BE0, 0x11C00}, {0x11BE1, 0x11BE1, 0x11C41},
    {0x11BF0, 0x11BF9, 0x11C50}, {0x11F00, 0x11F01, 0x11EF6}, {0x11F02, 0x11F02, 0x11EF2},
    {0x11F03, 0x11F03, 0x11EF6}, {0x11F04, 0x11F10, 0x11EF2}, {0x11F12, 0x11F33, 0x11EF2},
    {0x11F34, 0x11F3A, 0x11EF6}, {0x11F3E, 0x11F42, 0x11EF6}, {0x11F43, 0x11F4F, 0x11EF8},
    {0x11F50, 0x11F59, 0x11DA9}, {0x11F5A, 0x11F5A, 0x11EF6}, {0x1342F, 0x1342F, 0x1342E},
    {0x13440, 0x13440, 0x11EF6}, {0x13441, 0x13446, 0x1342E}, {0x13447, 0x13455, 0x11EF6},
    {0x13460, 0x143FA, 0x1342E}, {0x16100, 0x1611D, 0x16800}, {0x1611E, 0x1612F, 0x16AF0},
    {0x16130, 0x16139, 0x16A60}, {0x16D40, 0x16D42, 0x16B43}, {0x16D43, 0x16D6A, 0x16B8F},
    {0x16D6B, 0x16D6C, 0x16B43}, {0x16D6D, 0x16D6F, 0x16E97}, {0x16D70, 0x16D79, 0x16B59},
    {0x18CFF, 0x18CFF, 0x18D00}, {0x1B132, 0x1B132, 0x1B122}, {0x1B155, 0x1B155, 0x1B152},
    {0x1CC00, 0x1CCEF, 0x1CF50}, {0x1CCF0, 0x1CCF9, 0x1D7CE}, {0x1CD00, 0x1CEB3, 0x1CF50},
    {0x1D2C0, 0x1D2D3, 0x1D2E0}, {0x1DF25, 0x1DF2A, 0x1DF1E}, {0x1E030, 0x1E06D, 0x1E137},
    {0x1E08F, 0x1E08F, 0x1E02A}, {0x1E4D0, 0x1E4EA, 0x1E2EB}, {0x1E4EB, 0x1E4EB, 0x1E13D},
    {0x1E4EC, 0x1E4EF, 0x1E2EF}, {0x1E4F0, 0x1E4F9, 0x1E2F9}, {0x1E5D0, 0x1E5ED, 0x1E7E0},
    {0x1E5EE, 0x1E5EF, 0x1E8D0}, {0x1E5F0, 0x1E5F0, 0x1E7E0}, {0x1E5F1, 0x1E5FA, 0x1E2F9},
    {0x1E5FF, 0x1E5FF, 0x1E95E}, {0x1F6DC, 0x1F6DC, 0x1F6DD}, {0x1F774, 0x1F776, 0x1F773},
    {0x1F77B, 0x1F77F, 0x1F780}, {0x1F7D9, 0x1F7D9, 0x1F7D8}, {0x1F8B2, 0x1F8BB, 0x1F8B1},
    {0x1F8C0, 0x1F8C1, 0x1F8B1}, {0x1FA75, 0x1FA77, 0x1FA74}, {0x1FA87, 0x1FA89, 0x1FA86},
    {0x1FA8F, 0x1FA8F, 0x1FA90}, {0x1FAAD, 0x1FAAF, 0x1FAAC}, {0x1FABB, 0x1FABF, 0x1FABA},
    {0x1FAC6, 0x1FAC6, 0x1FAC5}, {0x1FACE, 0x1FACF, 0x1FAD0}, {0x1FADA, 0x1FADC, 0x1FAD9},
    {0x1FADF, 0x1FADF, 0x1FAE0}, {0x1FAE8, 0x1FAE9, 0x1FAE7}, {0x1FAF7, 0x1FAF8, 0x1FAF6},
    {0x1FBCB, 0x1FBEF, 0x1FBCA}, {0x2B739, 0x2B739, 0x2B738}, {0x2EBF0, 0x2EE5D, 0x2EBE0},
    {0x31350, 0x323AF, 0x3134A},
});

inline constexpr auto kExemptFromNormalization = std::to_array<CharacterRange>({
    {0x007FD, 0x007FD}, {0x00898, 0x0089F}, {0x008CA, 0x008D3}, {0x009FE, 0x009FE}, {0x00C3C, 0x00C3C},
    {0x00D3B, 0x00D3C}, {0x00EBA, 0x00EBA}, {0x011A7, 0x011A7}, {0x01715, 0x01715}, {0x01ABF, 0x01ACE},
    {0x01DF6, 0x01DFA}, {0x032FF, 0x032FF}, {0x0A7F2, 0x0A7F4}, {0x0A82C, 0x0A82C}, {0x0AB69, 0x0AB69},
    {0x10781, 0x10785}, {0x10787, 0x107B0}, {0x107B2, 0x107BA}, {0x10D24, 0x10D27}, {0x10EAB, 0x10EAC},
    {0x10F46, 0x10F50}, {0x10F82, 0x10F85}, {0x11070, 0x11070}, {0x1133B, 0x1133B}, {0x1145E, 0x1145E},
    {0x11839, 0x1183A}, {0x11930, 0x11930}, {0x11938, 0x11938}, {0x1193D, 0x1193E}, {0x11943, 0x11943},
    {0x119E0, 0x119E0}, {0x11A34, 0x11A34}, {0x11A47, 0x11A47}, {0x11A99, 0x11A99}, {0x11D42, 0x11D42},
    {0x11D44, 0x11D45}, {0x11D97, 0x11D97}, {0x16FF0, 0x16FF1}, {0x1E130, 0x1E136}, {0x1E2AE, 0x1E2AE},
    {0x1E2EC, 0x1E2EF}, {0x1F16C, 0x1F16C}, {0x1FBF0, 0x1FBF9},
});

// What the Punctuation pre-tokenizer splits at.
inline constexpr std::string_view kPunctuation =
    R"([\x{21}-\x{2F}\x{3A}-\x{40}\x{5B}-\x{60}\x{7B}-\x{7E}\x{A1}\x{A7}\x{AB}\x{B6}-\x{B7}\x{BB})"
    R"(\x{BF}\x{37E}\x{387}\x{55A}-\x{55F}\x{589}-\x{58A}\x{5BE}\x{5C0}\x{5C3}\x{5C6}\x{5F3}-\x{5F4})"
    R"(\x{609}-\x{60A}\x{60C}-\x{60D}\x{61B}\x{61E}-\x{61F}\x{66A}-\x{66D}\x{6D4}\x{700}-\x{70D})"
    R"(\x{7F7}-\x{7F9}\x{830}-\x{83E}\x{85E}\x{964}-\x{965}\x{970}\x{AF0}\x{DF4}\x{E4F}\x{E5A}-\x{E5B})"
    R"(\x{F04}-\x{F12}\x{F14}\x{F3A}-\x{F3D}\x{F85}\x{FD0}-\x{FD4}\x{FD9}-\x{FDA}\x{104A}-\x{104F})"
    R"(\x{10FB}\x{1360}-\x{1368}\x{1400}\x{166D}-\x{166E}\x{169B}-\x{169C}\x{16EB}-\x{16ED})"
    R"(\x{1735}-\x{1736}\x{17D4}-\x{17D6}\x{17D8}-\x{17DA}\x{1800}-\x{180A}\x{1944}-\x{1945})"
    R"(\x{1A1E}-\x{1A1F}\x{1AA0}-\x{1AA6}\x{1AA8}-\x{1AAD}\x{1B5A}-\x{1B60}\x{1BFC}-\x{1BFF})"
    R"(\x{1C3B}-\x{1C3F}\x{1C7E}-\x{1C7F}\x{1CC0}-\x{1CC7}\x{1CD3}\x{2010}-\x{2027}\x{2030}-\x{2043})"
    R"(\x{2045}-\x{2051}\x{2053}-\x{205E}\x{207D}-\x{207E}\x{208D}-\x{208E}\x{2308}-\x{230B})"
    R"(\x{2329}-\x{232A}\x{2768}-\x{2775}\x{27C5}-\x{27C6}\x{27E6}-\x{27EF}\x{2983}-\x{2998})"
    R"(\x{29D8}-\x{29DB}\x{29FC}-\x{29FD}\x{2CF9}-\x{2CFC}\x{2CFE}-\x{2CFF}\x{2D70}\x{2E00}-\x{2E2E})"
    R"(\x{2E30}-\x{2E42}\x{3001}-\x{3003}\x{3008}-\x{3011}\x{3014}-\x{301F}\x{3030}\x{303D}\x{30A0})"
    R"(\x{30FB}\x{A4FE}-\x{A4FF}\x{A60D}-\x{A60F}\x{A673}\x{A67E}\x{A6F2}-\x{A6F7}\x{A874}-\x{A877})"
    R"(\x{A8CE}-\x{A8CF}\x{A8F8}-\x{A8FA}\x{A8FC}\x{A92E}-\x{A92F}\x{A95F}\x{A9C1}-\x{A9CD})"
    R"(\x{A9DE}-\x{A9DF}\x{AA5C}-\x{AA5F}\x{AADE}-\x{AADF}\x{AAF0}-\x{AAF1}\x{ABEB}\x{FD3E}-\x{FD3F})"
    R"(\x{FE10}-\x{FE19}\x{FE30}-\x{FE52}\x{FE54}-\x{FE61}\x{FE63}\x{FE68}\x{FE6A}-\x{FE6B})"
    R"(\x{FF01}-\x{FF03}\x{FF05}-\x{FF0A}\x{FF0C}-\x{FF0F}\x{FF1A}-\x{FF1B}\x{FF1F}-\x{FF20})"
    R"(\x{FF3B}-\x{FF3D}\x{FF3F}\x{FF5B}\x{FF5D}\x{FF5F}-\x{FF65}\x{10100}-\x{10102}\x{1039F}\x{103D0})"
    R"(\x{1056F}\x{10857}\x{1091F}\x{1093F}\x{10A50}-\x{10A58}\x{10A7F}\x{10AF0}-\x{10AF6})"
    R"(\x{10B39}-\x{10B3F}\x{10B99}-\x{10B9C}\x{11047}-\x{1104D}\x{110BB}-\x{110BC}\x{110BE}-\x{110C1})"
    R"(\x{11140}-\x{11143}\x{11174}-\x{11175}\x{111C5}-\x{111C9}\x{111CD}\x{111DB}\x{111DD}-\x{111DF})"
    R"(\x{11238}-\x{1123D}\x{112A9}\x{114C6}\x{115C1}-\x{115D7}\x{11641}-\x{11643}\x{1173C}-\x{1173E})"
    R"(\x{12470}-\x{12474}\x{16A6E}-\x{16A6F}\x{16AF5}\x{16B37}-\x{16B3B}\x{16B44}\x{1BC9F})"
    R"(\x{1DA87}-\x{1DA8B}])";

// What BertNormalizer drops when it cleans a text, and when it strips accents.
inline constexpr std::string_view kControlCharacters =
    R"([\x{0}-\x{8}\x{B}-\x{C}\x{E}-\x{1F}\x{7F}-\x{9F}\x{AD}\x{600}-\x{605}\x{61C}\x{6DD}\x{70F})"
    R"(\x{180E}\x{200B}-\x{200F}\x{202A}-\x{202E}\x{2060}-\x{2064}\x{2066}-\x{206F}\x{E000}-\x{F8FF})"
    R"(\x{FEFF}\x{FFF9}-\x{FFFB}\x{FFFD}\x{110BD}\x{1BCA0}-\x{1BCA3}\x{1D173}-\x{1D17A}\x{E0001})"
    R"(\x{E0020}-\x{E007F}\x{F0000}-\x{FFFFD}\x{100000}-\x{10FFFD}])";
inline constexpr std::string_view kAccents =
    R"([\x{300}-\x{36F}\x{483}-\x{487}\x{591}-\x{5BD}\x{5BF}\x{5C1}-\x{5C2}\x{5C4}-\x{5C5}\x{5C7})"
    R"(\x{610}-\x{61A}\x{64B}-\x{65F}\x{670}\x{6D6}-\x{6DC}\x{6DF}-\x{6E4}\x{6E7}-\x{6E8}\x{6EA}-\x{6ED})"
    R"(\x{711}\x{730}-\x{74A}\x{7A6}-\x{7B0}\x{7EB}-\x{7F3}\x{816}-\x{819}\x{81B}-\x{823}\x{825}-\x{827})"
    R"(\x{829}-\x{82D}\x{859}-\x{85B}\x{8E3}-\x{902}\x{93A}\x{93C}\x{941}-\x{948}\x{94D}\x{951}-\x{957})"
    R"(\x{962}-\x{963}\x{981}\x{9BC}\x{9C1}-\x{9C4}\x{9CD}\x{9E2}-\x{9E3}\x{A01}-\x{A02}\x{A3C})"
    R"(\x{A41}-\x{A42}\x{A47}-\x{A48}\x{A4B}-\x{A4D}\x{A51}\x{A70}-\x{A71}\x{A75}\x{A81}-\x{A82}\x{ABC})"
    R"(\x{AC1}-\x{AC5}\x{AC7}-\x{AC8}\x{ACD}\x{AE2}-\x{AE3}\x{B01}\x{B3C}\x{B3F}\x{B41}-\x{B44}\x{B4D})"
    R"(\x{B56}\x{B62}-\x{B63}\x{B82}\x{BC0}\x{BCD}\x{C00}\x{C3E}-\x{C40}\x{C46}-\x{C48}\x{C4A}-\x{C4D})"
    R"(\x{C55}-\x{C56}\x{C62}-\x{C63}\x{C81}\x{CBC}\x{CBF}\x{CC6}\x{CCC}-\x{CCD}\x{CE2}-\x{CE3}\x{D01})"
    R"(\x{D41}-\x{D44}\x{D4D}\x{D62}-\x{D63}\x{DCA}\x{DD2}-\x{DD4}\x{DD6}\x{E31}\x{E34}-\x{E3A})"
    R"(\x{E47}-\x{E4E}\x{EB1}\x{EB4}-\x{EB9}\x{EBB}-\x{EBC}\x{EC8}-\x{ECD}\x{F18}-\x{F19}\x{F35}\x{F37})"
    R"(\x{F39}\x{F71}-\x{F7E}\x{F80}-\x{F84}\x{F86}-\x{F87}\x{F8D}-\x{F97}\x{F99}-\x{FBC}\x{FC6})"
    R"(\x{102D}-\x{1030}\x{1032}-\x{1037}\x{1039}-\x{103A}\x{103D}-\x{103E}\x{1058}-\x{1059})"
    R"(\x{105E}-\x{1060}\x{1071}-\x{1074}\x{1082}\x{1085}-\x{1086}\x{108D}\x{109D}\x{135D}-\x{135F})"
    R"(\x{1712}-\x{1714}\x{1732}-\x{1734}\x{1752}-\x{1753}\x{1772}-\x{1773}\x{17B4}-\x{17B5})"
    R"(\x{17B7}-\x{17BD}\x{17C6}\x{17C9}-\x{17D3}\x{17DD}\x{180B}-\x{180D}\x{18A9}\x{1920}-\x{1922})"
    R"(\x{1927}-\x{1928}\x{1932}\x{1939}-\x{193B}\x{1A17}-\x{1A18}\x{1A1B}\x{1A56}\x{1A58}-\x{1A5E})"
    R"(\x{1A60}\x{1A62}\x{1A65}-\x{1A6C}\x{1A73}-\x{1A7C}\x{1A7F}\x{1AB0}-\x{1ABD}\x{1B00}-\x{1B03})"
    R"(\x{1B34}\x{1B36}-\x{1B3A}\x{1B3C}\x{1B42}\x{1B6B}-\x{1B73}\x{1B80}-\x{1B81}\x{1BA2}-\x{1BA5})"
    R"(\x{1BA8}-\x{1BA9}\x{1BAB}-\x{1BAD}\x{1BE6}\x{1BE8}-\x{1BE9}\x{1BED}\x{1BEF}-\x{1BF1})"
    R"(\x{1C2C}-\x{1C33}\x{1C36}-\x{1C37}\x{1CD0}-\x{1CD2}\x{1CD4}-\x{1CE0}\x{1CE2}-\x{1CE8}\x{1CED})"
    R"(\x{1CF4}\x{1CF8}-\x{1CF9}\x{1DC0}-\x{1DF5}\x{1DFC}-\x{1DFF}\x{20D0}-\x{20DC}\x{20E1})"
    R"(\x{20E5}-\x{20F0}\x{2CEF}-\x{2CF1}\x{2D7F}\x{2DE0}-\x{2DFF}\x{302A}-\x{302D}\x{3099}-\x{309A})"
    R"(\x{A66F}\x{A674}-\x{A67D}\x{A69E}-\x{A69F}\x{A6F0}-\x{A6F1}\x{A802}\x{A806}\x{A80B})"
    R"(\x{A825}-\x{A826}\x{A8C4}\x{A8E0}-\x{A8F1}\x{A926}-\x{A92D}\x{A947}-\x{A951}\x{A980}-\x{A982})"
    R"(\x{A9B3}\x{A9B6}-\x{A9B9}\x{A9BC}\x{A9E5}\x{AA29}-\x{AA2E}\x{AA31}-\x{AA32}\x{AA35}-\x{AA36})"
    R"(\x{AA43}\x{AA4C}\x{AA7C}\x{AAB0}\x{AAB2}-\x{AAB4}\x{AAB7}-\x{AAB8}\x{AABE}-\x{AABF}\x{AAC1})"
    R"(\x{AAEC}-\x{AAED}\x{AAF6}\x{ABE5}\x{ABE8}\x{ABED}\x{FB1E}\x{FE00}-\x{FE0F}\x{FE20}-\x{FE2F})"
    R"(\x{101FD}\x{102E0}\x{10376}-\x{1037A}\x{10A01}-\x{10A03}\x{10A05}-\x{10A06}\x{10A0C}-\x{10A0F})"
    R"(\x{10A38}-\x{10A3A}\x{10A3F}\x{10AE5}-\x{10AE6}\x{11001}\x{11038}-\x{11046}\x{1107F}-\x{11081})"
    R"(\x{110B3}-\x{110B6}\x{110B9}-\x{110BA}\x{11100}-\x{11102}\x{11127}-\x{1112B}\x{1112D}-\x{11134})"
    R"(\x{11173}\x{11180}-\x{11181}\x{111B6}-\x{111BE}\x{111CA}-\x{111CC}\x{1122F}-\x{11231}\x{11234})"
    R"(\x{11236}-\x{11237}\x{112DF}\x{112E3}-\x{112EA}\x{11300}-\x{11301}\x{1133C}\x{11340})"
    R"(\x{11366}-\x{1136C}\x{11370}-\x{11374}\x{114B3}-\x{114B8}\x{114BA}\x{114BF}-\x{114C0})"
    R"(\x{114C2}-\x{114C3}\x{115B2}-\x{115B5}\x{115BC}-\x{115BD}\x{115BF}-\x{115C0}\x{115DC}-\x{115DD})"
    R"(\x{11633}-\x{1163A}\x{1163D}\x{1163F}-\x{11640}\x{116AB}\x{116AD}\x{116B0}-\x{116B5}\x{116B7})"
    R"(\x{1171D}-\x{1171F}\x{11722}-\x{11725}\x{11727}-\x{1172B}\x{16AF0}-\x{16AF4}\x{16B30}-\x{16B36})"
    R"(\x{16F8F}-\x{16F92}\x{1BC9D}-\x{1BC9E}\x{1D167}-\x{1D169}\x{1D17B}-\x{1D182}\x{1D185}-\x{1D18B})"
    R"(\x{1D1AA}-\x{1D1AD}\x{1D242}-\x{1D244}\x{1DA00}-\x{1DA36}\x{1DA3B}-\x{1DA6C}\x{1DA75}\x{1DA84})"
    R"(\x{1DA9B}-\x{1DA9F}\x{1DAA1}-\x{1DAAF}\x{1E8D0}-\x{1E8D6}\x{E0100}-\x{E01EF}])";

}  // namespace isotone
