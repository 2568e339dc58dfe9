"""`plait tokenize` against the `tokenizers` package, at scale."""

import json
import os
import random
import shutil
import subprocess
import unicodedata

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from harness import BINARY, SHARED_DATA

PUBLIC = ["llama-2", "mistral-7b", "phi-2", "phi-3", "qwen1.5"]
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code <= 0xDFFF]
# Planes 4 to 13 are empty, and 15 and 16 are for private use.
IN_USE = [c for c in CHARACTERS if ord(c) < 0x40000 or 0xE0000 <= ord(c) < 0xE0200]


def public(relative):
    if not (SHARED_DATA / relative).exists():
        pytest.skip(f"needs the public test file {SHARED_DATA / relative}")
    return SHARED_DATA / relative


def reference_for(folder):
    if (folder / "tokenizer.json").exists():
        return Tokenizer.from_file(str(folder / "tokenizer.json"))
    transformers = pytest.importorskip("transformers")
    return transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer


def assert_same_ids(folder, reference, text, scratch):
    file = scratch / "text.txt"
    file.write_bytes(text.encode())
    command = [BINARY, "tokenize", folder, "--file", file]
    ids = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    expected = reference.encode_batch_fast([text], add_special_tokens=False)[0].ids
    if ids != expected:
        at = len(os.path.commonprefix([ids, expected]))
        near = slice(max(at - 12, 0), at + 12)
        context = reference.decode(expected[near], skip_special_tokens=False)
        pytest.fail(f"token {at} differs, in {context!a}: {ids[near]} != {expected[near]}")


def random_text(seed, added_tokens):
    rng = random.Random(seed)
    pools = [
        CHARACTERS,
        IN_USE,
        CHARACTERS[:0x80],
        CHARACTERS[:0x3000],
        [c for c in IN_USE if unicodedata.combining(c)],
        [c for c in IN_USE if unicodedata.decomposition(c)],
        [c for c in IN_USE if c.isnumeric()],
        [c for c in IN_USE if c.isspace()] + list("\u180e\u200b\ufeff"),
        [" ", " ", "  ", "\n", "\r\n", "\t", "▁"],
        ["'s", "'T", "'ſ", "'ll", "the", " The", "ing", "2024", "...", "日本語", "привет"],
        added_tokens,
    ]
    runs = (rng.choices(rng.choice(pools), k=rng.randint(1, 3)) for _ in range(100_000))
    return "".join("".join(run) for run in runs)


@pytest.mark.parametrize("name", PUBLIC)
def test_prose(name, tmp_path):
    folder = public(f"tokenizers/{name}")
    text = public("text/wiki.test.raw").read_bytes().decode()
    assert_same_ids(folder, reference_for(folder), text, tmp_path)


@pytest.mark.parametrize("name", PUBLIC)
def test_random_unicode(name, tmp_path):
    folder = public(f"tokenizers/{name}")
    reference = reference_for(folder)
    added = sorted(token.content for token in reference.get_added_tokens_decoder().values())
    assert_same_ids(folder, reference, random_text(PUBLIC.index(name), added), tmp_path)


@pytest.mark.parametrize("name", PUBLIC)
def test_very_long_words(name, tmp_path):
    folder = public(f"tokenizers/{name}")
    rng = random.Random(0)
    alphabets = ["a", " ", "=", "-=", " \n", "ab", "etaoinshr", "0123456789", "的一是不了"]
    words = ("".join(rng.choices(a, k=rng.randrange(20_000))) for a in alphabets * 5)
    assert_same_ids(folder, reference_for(folder), "|".join(words), tmp_path)


@pytest.mark.parametrize(
    ("model", "vocabulary"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json"),
        ("google-bert/bert-base-multilingual-cased", "vocab.txt"),
    ],
)
def test_word_pieces(model, vocabulary, tmp_path):
    for file in (vocabulary, "config.json", "tokenizer_config.json"):
        shutil.copy(hf_hub_download(model, file), tmp_path)
    reference = reference_for(tmp_path)
    reference.no_truncation()
    reference.no_padding()
    prose = public("text/wiki.test.raw").read_bytes().decode()
    text = prose + random_text(0, ["[CLS]", "[MASK]", "[UNK]", "##", "a" * 99])
    assert_same_ids(tmp_path, reference, text, tmp_path)


def spelling_tokenizer(folder, normalizer=None, steps=()):
    """One token for each byte that is left, so the ids show exactly what the steps did."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({c: at for at, c in enumerate(alphabet)}, []))
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, spell])
    tokenizer.normalizer = normalizer
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer


@pytest.mark.parametrize("name", [*"LMNPS", "Lu", "Ll", "Lt", "Lm", "Lo", r"\s", r"\S", r"\d"])
def test_class_of_every_character(name, tmp_path):
    members = name if name.startswith("\\") else rf"\p{{{name}}}"
    keep = pre_tokenizers.Split(Regex(f"[^{members}]+"), "removed")
    reference = spelling_tokenizer(tmp_path, steps=[keep])
    assert_same_ids(tmp_path, reference, "".join(IN_USE), tmp_path)


def test_which_characters_are_digits(tmp_path):
    keep_first = pre_tokenizers.Split(Regex(r"(?<=[\s\S])[\s\S]+"), "removed")
    reference = spelling_tokenizer(tmp_path, steps=[pre_tokenizers.Digits(True), keep_first])
    assert_same_ids(tmp_path, reference, "a".join(IN_USE), tmp_path)


@pytest.mark.parametrize("strip_accents", [False, True])
def test_what_bert_makes_of_every_character(strip_accents, tmp_path):
    normalizer = normalizers.BertNormalizer(strip_accents=strip_accents)
    mark_words = pre_tokenizers.Metaspace(replacement="^", split=False)
    steps = [pre_tokenizers.BertPreTokenizer(), mark_words]
    reference = spelling_tokenizer(tmp_path, normalizer, steps)
    assert_same_ids(tmp_path, reference, "a".join(IN_USE), tmp_path)


@pytest.mark.parametrize("form", ["NFC", "NFKC"])
def test_normal_form_of_every_character(form, tmp_path):
    reference = spelling_tokenizer(tmp_path, normalizer=getattr(normalizers, form)())
    probes = (
        f"{c}\u0334{c} {unicodedata.normalize('NFD', c)} \uac00{c}\u0301"
        for c in IN_USE
        if not unicodedata.name(c, "").startswith("CJK UNIFIED") and ord(c) < 0x30000
    )
    assert_same_ids(tmp_path, reference, "".join(probes), tmp_path)


def test_unigram_and_its_character_map(tmp_path):
    name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    shutil.copy(hf_hub_download(name, "tokenizer.json"), tmp_path)
    reference = reference_for(tmp_path)
    reference.no_truncation()
    reference.no_padding()
    reference.post_processor = None
    document = json.loads((tmp_path / "tokenizer.json").read_text()) | {"post_processor": None}
    (tmp_path / "tokenizer.json").write_text(json.dumps(document))
    pieces = [piece for piece, _ in document["model"]["vocab"]]
    words = "".join(random.Random(0).choices(pieces, k=20_000)).replace("▁", " ")
    for text in [random_text(0, ["<s>", "<mask>", "<unk>"]) + words, "ab" * 100_000]:
        assert_same_ids(tmp_path, reference, text, tmp_path)
