"""Writes src/text/unicode_tables.h and bert_tables.h by probing the `tokenizers` package.

Run it with Python 3.11, whose Unicode 14 is that of the oldest PCRE2 that plait supports.
"""

import subprocess
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from tokenizers import Regex, normalizers, pre_tokenizers

OUTPUT = Path(__file__).parents[1] / "src/text/unicode_tables.h"
CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So"
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code <= 0xDFFF]
TEMPLATE = """\
// Where the Unicode of the `tokenizers` package differs from version 14.
// Written by scripts/unicode_tables.py.
#pragma once
#include <string_view>

namespace plait::text {

struct CodeRange {
  char32_t first;
  char32_t last;
  std::string_view category;
};

// Characters that its regular expressions know and version 14 lacks, in order.
inline constexpr CodeRange kNewCharacters[] = {%s};

// Characters that its normalizers, which are older, leave alone, in order.
inline constexpr CodeRange kNeverNormalized[] = {%s};

}  // namespace plait::text
"""
BERT_OUTPUT = OUTPUT.with_name("bert_tables.h")
BERT_TEMPLATE = """\
// The classes of characters in the BERT steps of the `tokenizers` package, each in order. They
// follow older and newer versions of Unicode. Written by scripts/unicode_tables.py.
#pragma once

namespace plait::text::bert {

struct Range {
  char32_t first;
  char32_t last;
};

inline constexpr Range kControls[] = {%s};

inline constexpr Range kSpaces[] = {%s};

inline constexpr Range kIdeographs[] = {%s};

inline constexpr Range kAccents[] = {%s};

inline constexpr Range kPunctuation[] = {%s};

struct Letter {
  char32_t capital;
  char32_t small;
};

// Those that version 14 lacks.
inline constexpr Letter kNewLetters[] = {%s};

}  // namespace plait::text::bert
"""


def as_ranges(characters: Iterable[tuple[str, str]]) -> str:
    ranges: list[tuple[int, int, str]] = []
    for character, category in sorted(characters):
        first = last = ord(character)
        if ranges and ranges[-1][1:] == (first - 1, category):
            first = ranges.pop()[0]
        ranges.append((first, last, category))
    return "".join(f'{{0x{first:X}, 0x{last:X}, "{name}"}}, ' for first, last, name in ranges)


def new_characters() -> Iterable[tuple[str, str]]:
    unassigned = "".join(c for c in CHARACTERS if unicodedata.category(c) == "Cn")
    assigned = normalizers.Replace(Regex(r"\p{Cn}+"), "").normalize_str(unassigned)
    for category in CATEGORIES.split():
        others = normalizers.Replace(Regex(rf"\P{{{category}}}+"), "")
        yield from ((character, category) for character in others.normalize_str(assigned))


def never_normalized() -> Iterable[tuple[str, str]]:
    decompose = normalizers.NFKD()
    for character in CHARACTERS:
        if unicodedata.combining(character) or unicodedata.decomposition(character):
            # Between marks of the highest and the lowest class, any other mark would move.
            probe = f"a\u0345{character}\u0334"
            if decompose.normalize_str(probe) != unicodedata.normalize("NFKD", probe):
                yield character, unicodedata.category(character)
                last = unicodedata.normalize("NFD", character)[-1]
                if last != character:  # The package does not compose it again either.
                    yield last, unicodedata.category(last)


def bert_changes(part: str) -> dict[str, str]:
    """What one part of BERT's normalizer makes of each character that it changes."""
    parts = ["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"]
    normalizer = normalizers.BertNormalizer(**{name: name == part for name in parts})
    changes: dict[str, str] = {}
    for start in range(0, len(CHARACTERS), 256):
        block = "".join(CHARACTERS[start : start + 256])
        if normalizer.normalize_str(block) != block:
            changes |= {c: made for c in block if (made := normalizer.normalize_str(c)) != c}
    return changes


def bert_tables() -> tuple[str, ...]:
    cleaned = bert_changes("clean_text")
    decompose = normalizers.NFD()
    # Accents are dropped once the text is decomposed.
    accents = (c for c, made in bert_changes("strip_accents").items() if not made)
    # Between letters, only punctuation is left as a part of one character.
    parts = pre_tokenizers.Punctuation().pre_tokenize_str("aa".join(["", *CHARACTERS, ""]))
    classes = [
        [c for c, made in cleaned.items() if not made],
        [c for c, made in cleaned.items() if made],
        list(bert_changes("handle_chinese_chars")),
        [c for c in accents if decompose.normalize_str(c) == c],
        [part for part, _ in parts if len(part) == 1],
    ]
    letters = ((c, made) for c, made in bert_changes("lowercase").items() if made != c.lower())
    return (
        *(as_ranges((c, "") for c in members).replace(', ""', "") for members in classes),
        "".join(f"{{0x{ord(capital):X}, 0x{ord(small):X}}}, " for capital, small in letters),
    )


def main() -> None:
    if unicodedata.unidata_version != "14.0.0":
        raise SystemExit(f"This Python has Unicode {unicodedata.unidata_version}; use Python 3.11.")
    OUTPUT.write_text(TEMPLATE % (as_ranges(new_characters()), as_ranges(never_normalized())))
    BERT_OUTPUT.write_text(BERT_TEMPLATE % bert_tables())
    subprocess.run(["clang-format", "-i", OUTPUT, BERT_OUTPUT], check=True)


if __name__ == "__main__":
    main()
