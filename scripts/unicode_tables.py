"""Writes src/text/tokenizer/unicode_tables.h from what the `tokenizers` package does to each character.

Run it with Python 3.11, whose Unicode version is that of PCRE2 10.42, the oldest that Isotone supports.
"""

import subprocess
import sys
import textwrap
import unicodedata
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path

from tokenizers import Regex, normalizers, pre_tokenizers

OUTPUT = Path(__file__).resolve().parents[1] / "src" / "text" / "tokenizer" / "unicode_tables.h"
CHARACTERS = [chr(code) for code in range(0x80, 0x110000) if not 0xD800 <= code < 0xE000]
EVERYTHING = [*map(chr, range(0x80)), *CHARACTERS]
CATEGORIES = ["Lu", "Ll", "Lt", "Lm", "Lo", "M", "Nd", "Nl", "No", "Pc", "P", "S"]

# utf8proc 2.8 drops this vowel after a Hangul syllable. It takes part in no normalisation.
HANGUL_O_YAE = "\u11a7"

HEADER = """\
// Written by scripts/unicode_tables.py. The ranges are sorted.
#pragma once

#include <array>
#include <string_view>

namespace isotone {{

struct CharacterRange {{
  char32_t first = 0;
  char32_t last = 0;
  char32_t stand_in = 0;
}};

inline constexpr auto kNewCharacters = std::to_array<CharacterRange>({{{new}}});

inline constexpr auto kExemptFromNormalization = std::to_array<CharacterRange>({{{exempt}}});

// What the Punctuation pre-tokenizer splits at.
inline constexpr std::string_view kPunctuation = {punctuation};

// What BertNormalizer drops when it cleans a text, and when it strips accents.
inline constexpr std::string_view kControlCharacters = {control};
inline constexpr std::string_view kAccents = {accents};

}}  // namespace isotone
"""


def runs(characters: Iterable[str], key: Callable[[str], str]) -> list[list[str]]:
    """Groups consecutive characters that have the same key."""
    groups = groupby(enumerate(sorted(characters)), lambda item: (ord(item[1]) - item[0], key(item[1])))
    return [[character for _, character in group] for _, group in groups]


def new_characters() -> list[str]:
    """Rows of first, last, and the nearest older character of the same category and length."""
    unassigned = "".join(c for c in CHARACTERS if unicodedata.category(c) == "Cn")
    category_of: dict[str, str] = {}
    for category in CATEGORIES:
        for member in normalizers.Replace(Regex(rf"\P{{{category}}}+"), "").normalize_str(unassigned):
            category_of.setdefault(member, category)
    older = [(unicodedata.category(c), len(c.encode()), c) for c in CHARACTERS if c.isprintable()]

    def stand_in(new: str) -> str:
        size, category = len(new.encode()), category_of[new]
        alike = [c for kind, length, c in older if length == size and kind.startswith(category)]
        return min(alike, key=lambda c: abs(ord(c) - ord(new)))

    return [row(run[0], run[-1], stand_in(run[0])) for run in runs(category_of, category_of.__getitem__)]


def exempt_characters() -> list[str]:
    """Rows of first and last: characters that `tokenizers` neither decomposes nor reorders, and should."""
    nfkd = normalizers.NFKD()
    exempt = {HANGUL_O_YAE}
    for character in CHARACTERS:
        if unicodedata.combining(character) or unicodedata.decomposition(character):
            probe = f"a\u0345{character}\u0334"  # marks of the highest class and the lowest
            if nfkd.normalize_str(probe) != unicodedata.normalize("NFKD", probe):
                exempt |= {character, unicodedata.normalize("NFD", character)[-1]}
    return [row(run[0], run[-1]) for run in runs(exempt, lambda _: "")]


def punctuation() -> str:
    pieces = pre_tokenizers.Punctuation("removed").pre_tokenize_str("".join(EVERYTHING))
    return character_class(set(EVERYTHING).difference(*(piece for piece, _ in pieces)))


def dropped(*, clean_text: bool, strip_accents: bool) -> str:
    normalizer = normalizers.BertNormalizer(clean_text, False, strip_accents, False)
    return character_class(c for c in EVERYTHING if not normalizer.normalize_str(c))


def character_class(characters: Iterable[str]) -> str:
    """String literals that spell a pattern for any one of the characters."""
    ends = [sorted({run[0], run[-1]}) for run in runs(characters, lambda _: "")]
    members = " ".join("-".join(rf"\x{{{ord(end):X}}}" for end in pair) for pair in ends)
    lines = textwrap.wrap(f"[{members}]", width=104, break_on_hyphens=False)
    return "\n".join(f'R"({line.replace(" ", "")})"' for line in lines)


def row(*characters: str) -> str:
    return "{" + ", ".join(f"0x{ord(character):05X}" for character in characters) + "},"


def main() -> None:
    if unicodedata.unidata_version != "14.0.0":
        sys.exit(f"this Python has Unicode {unicodedata.unidata_version}; use Python 3.11")
    new, exempt = "".join(new_characters()), "".join(exempt_characters())
    classes = {
        "punctuation": punctuation(),
        "control": dropped(clean_text=True, strip_accents=False),
        "accents": dropped(clean_text=False, strip_accents=True),
    }
    OUTPUT.write_text(HEADER.format(new=new, exempt=exempt, **classes))
    subprocess.run(["clang-format", "-i", str(OUTPUT)], check=True)


if __name__ == "__main__":
    main()
