"""Token ids against the `tokenizers` package, and against llama.cpp's expected ids."""

import json
import random
import shutil
import unicodedata
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, trainers
from tokenizers import pre_tokenizers as splitters

ROOT = Path(__file__).resolve().parents[2]
HUB_MODELS = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "gpt2": "openai-community/gpt2",
    "granite": "ibm-granite/granite-3.1-1b-a400m-instruct",
}
WORD_PIECE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

CONTROL = 3  # GGUF's type for a special token

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN2_WORDS = LLAMA3_WORDS.replace(r"\p{N}{1,3}", r"\p{N}")
QWEN35_WORDS = QWEN2_WORDS.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"\s\p{L}", r"\s\p{L}\p{M}")
TEKKEN_WORDS = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

AWKWARD = [
    *"   \t\n\r\x0b\x1c\x85\xa0\u180e\u200b\u200d\u2028\u3000\ufeff\ufffd\x00\u2581_-.,!?$+'\"\\",
    *"aZéßİſǅΣ09²½٣Ⅷ中あ한\u1100\u1161\u11a7\u11a8\u0301\u0323\u0345ﬁ㍿😀",
    *["'s", "'S", "'LL", "'ſ", "\r\n", "  ", "\n\n", " the", "Hello", "12345", "<0x41>", "<s>", "</s>"],
    *["<|endoftext|>", "<|im_start|>", "<|im_", "<|eot_id|>", "[left]", "[right]", "word", "WORD"],
]


def generated_unicode(seed, count):
    """Awkward characters and token texts, mixed with characters from anywhere in the first two planes."""
    generator = random.Random(seed)

    def part():
        if generator.random() < 0.8:
            return generator.choice(AWKWARD)
        code = generator.randrange(generator.choice([0x80, 0x800, 0xD800, 0x20000]))
        return "" if 0xD800 <= code < 0xE000 else chr(code)

    return "".join(part() for _ in range(count))


def source_code():
    paths = sorted([*ROOT.glob("src/text/**/*.cpp"), *ROOT.glob("tests/conformance/*.py")])
    return "".join(path.read_text(encoding="utf-8") for path in paths)[:150_000]


def read_gguf_vocabulary(path):
    """The tokens, merges and token types. The gguf package takes many seconds over these arrays."""
    data = path.read_bytes()

    def number(at, size):
        return int.from_bytes(data[at : at + size], "little")

    def array(name):
        key = f"tokenizer.ggml.{name}".encode()
        at = data.index(len(key).to_bytes(8, "little") + key) + 8 + len(key) + 8
        return number(at, 8), at + 8

    def strings(name):
        count, at = array(name)
        for _ in range(count):
            start, at = at + 8, at + 8 + number(at, 8)
            yield data[start:at].decode()

    count, at = array("token_type")
    types = [number(at + 4 * index, 4) for index in range(count)]
    merges = strings("merges") if b"tokenizer.ggml.merges" in data else []
    return list(strings("tokens")), (tuple(merge.split(" ")) for merge in merges), types


def byte_level_from_gguf(path, pattern, normalizer=None, **model_options):
    tokens, merges, types = read_gguf_vocabulary(path)
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, list(merges), **model_options))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = splitters.Sequence(
        [splitters.Split(Regex(pattern), "isolated"), splitters.ByteLevel(False, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(
        [token for token, kind in zip(tokens, types, strict=True) if kind == CONTROL]
    )
    return tokenizer


def sentencepiece_from_gguf(path, *, metaspace):
    """Llama 2's file as first published, with a normaliser, or as Mistral has it, with Metaspace."""
    tokens, _, _ = read_gguf_vocabulary(path)
    vocabulary = {token: index for index, token in enumerate(tokens)}
    halves = [(token[:cut], token[cut:]) for token in tokens for cut in range(1, len(token))]
    merges = [pair for pair in halves if pair[0] in vocabulary and pair[1] in vocabulary]
    tokenizer = Tokenizer(
        models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    if metaspace:
        tokenizer.pre_tokenizer = splitters.Metaspace(prepend_scheme="first", split=False)
    else:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    tokenizer.add_special_tokens(tokens[:3])
    return tokenizer


def gemma_from_gguf(path):
    tokens, merges, types = read_gguf_vocabulary(path)
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(
        models.BPE(vocabulary, list(merges), unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = splitters.Split(" ", "merged_with_previous")
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    tokenizer.add_special_tokens(
        [token for token, kind in zip(tokens, types, strict=True) if kind == CONTROL]
    )
    return tokenizer


def vocabulary_file(source, name):
    return source / "models" / f"ggml-vocab-{name}.gguf"


REBUILT = {
    "llama2": ("llama-spm", lambda path: sentencepiece_from_gguf(path, metaspace=False)),
    "mistral": ("llama-spm", lambda path: sentencepiece_from_gguf(path, metaspace=True)),
    "llama3": ("llama-bpe", lambda path: byte_level_from_gguf(path, LLAMA3_WORDS, ignore_merges=True)),
    "qwen2": ("qwen2", lambda path: byte_level_from_gguf(path, QWEN2_WORDS, normalizers.NFC())),
    "qwen35": ("qwen35", lambda path: byte_level_from_gguf(path, QWEN35_WORDS, normalizers.NFC())),
    "gemma4": ("gemma-4", gemma_from_gguf),
}


@pytest.fixture(scope="module", params=[*HUB_MODELS, *REBUILT])
def real(request, tmp_path_factory):
    """A folder with a full-sized tokenizer.json, and the same tokenizer in Python."""
    folder = tmp_path_factory.mktemp(request.param)
    path = folder / "tokenizer.json"
    if request.param in HUB_MODELS:
        shutil.copy(hf_hub_download(HUB_MODELS[request.param], "tokenizer.json"), path)
        return folder, Tokenizer.from_file(str(path))
    name, rebuild = REBUILT[request.param]
    tokenizer = rebuild(vocabulary_file(request.getfixturevalue("llama_cpp_source"), name))
    tokenizer.save(str(path))
    return folder, tokenizer


def encode(isotone, model, text):
    return json.loads(isotone("tokenize", model, stdin=text.encode()))


def decode(isotone, model, ids):
    return isotone("tokenize", model, "--decode", stdin=json.dumps(ids).encode()).decode()


def assert_same(actual, expected, show=list):
    """Shows only the first difference: pytest would take minutes to compare long sequences."""
    if actual != expected:
        pairs = enumerate(zip(actual, expected, strict=False))
        at = next((index for index, (a, b) in pairs if a != b), min(len(actual), len(expected)))
        window = slice(max(at - 3, 0), at + 6)
        pytest.fail(f"at {at}: {show(actual[window])!a} should be {show(expected[window])!a}")


def assert_same_ids(isotone, model, tokenizer, text):
    expected = tokenizer.encode(text, add_special_tokens=False).ids
    assert_same(encode(isotone, model, text), expected, lambda ids: list(map(tokenizer.id_to_token, ids)))
    return expected


def assert_same_ids_and_text(isotone, model, tokenizer, text):
    ids = assert_same_ids(isotone, model, tokenizer, text)
    assert_same(decode(isotone, model, ids), tokenizer.decode(ids, skip_special_tokens=False))


def test_wikitext_gives_the_same_ids_and_comes_back(isotone, real, test_data):
    text = (test_data / "wiki.test.raw").read_text(encoding="utf-8").lstrip()
    ids = assert_same_ids(isotone, *real, text)
    decoded = decode(isotone, real[0], ids)
    assert_same(decoded, real[1].decode(ids, skip_special_tokens=False))
    assert_same(decoded.replace(" ", ""), text.replace(" ", ""))  # SentencePiece adds one after <unk>


def test_code_gives_the_same_ids_and_text(isotone, real):
    assert_same_ids_and_text(isotone, *real, source_code())


def test_generated_unicode_gives_the_same_ids_and_text(isotone, real):
    assert_same_ids_and_text(isotone, *real, generated_unicode(seed=1, count=60_000))


def test_long_runs_give_the_same_ids(isotone, real):
    runs = ["a", " ", "7", "\n", " \n", "A", "!", "中", "\u0301\u0323"]
    assert_same_ids(isotone, *real, "x".join(run * 5_000 for run in runs))


@pytest.fixture(scope="module")
def small_model():
    """A vocabulary whose merges cross every kind of boundary, so that a wrong split changes the ids."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True))
    trainer = trainers.BpeTrainer(
        vocab_size=3000, limit_alphabet=200, special_tokens=["<unk>"], show_progress=False
    )
    lines = [generated_unicode(seed, count=20) for seed in range(2000)]
    tokenizer.train_from_iterator(lines + [line.replace(" ", "▁") for line in lines], trainer)
    return tokenizer.to_str()


BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
SPLITTERS = {
    "digits": splitters.Digits(individual_digits=True),
    "digit-runs": splitters.Digits(individual_digits=False),
    "whitespace": splitters.Whitespace(),
    "whitespace-split": splitters.WhitespaceSplit(),
    "delimiter": splitters.CharDelimiterSplit("."),
    "literal": splitters.Split("$", "isolated"),
    "tekken": splitters.Split(Regex(TEKKEN_WORDS), "isolated"),
    "nested-class": splitters.Split(Regex(r" ?[^(\s|[.,!?…。])]+"), "isolated"),
    "anchors": splitters.Split(Regex(r"\s+$|^\d|\u4e2d{,2}a"), "isolated"),
    "empty-matches": splitters.Split(Regex(r"(?=(\d{3})+(?!\d))"), "isolated"),
    "byte-level": splitters.Sequence([splitters.Digits(), splitters.ByteLevel(add_prefix_space=True)]),
    **{f"punctuation-{behavior}": splitters.Punctuation(behavior) for behavior in BEHAVIORS},
    **{
        f"inverted-{behavior}": splitters.Split(Regex(r"\s"), behavior, invert=True) for behavior in BEHAVIORS
    },
    **{
        f"metaspace-{when}": splitters.Metaspace(prepend_scheme=when) for when in ["always", "first", "never"]
    },
}
NORMALIZERS = {
    "lowercase": normalizers.Lowercase(),
    "strip": normalizers.Strip(),
    "strip-left": normalizers.Strip(right=False),
    "replace": normalizers.Replace(Regex(" {2,}"), "_"),
    "sequence": normalizers.Sequence([normalizers.NFKC(), normalizers.Prepend("▁"), normalizers.Lowercase()]),
}


@pytest.mark.parametrize("name", [*SPLITTERS, *NORMALIZERS])
def test_each_stage_gives_the_same_ids_among_added_tokens(isotone, small_model, tmp_path, name):
    tokenizer = Tokenizer.from_str(small_model)
    tokenizer.pre_tokenizer = SPLITTERS.get(name)
    tokenizer.normalizer = NORMALIZERS.get(name)
    tokenizer.add_special_tokens(["<s>", AddedToken("</s>", normalized=True, special=True)])
    tokenizer.add_tokens(
        [
            AddedToken("[left]", lstrip=True, normalized=False),
            AddedToken("[right]", rstrip=True, normalized=False),
            AddedToken("word", single_word=True),
            AddedToken("<|im_"),
            AddedToken("<|im_start|>"),
        ]
    )
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert_same_ids(isotone, tmp_path, tokenizer, generated_unicode(seed=2, count=15_000))


@pytest.fixture(scope="module")
def every_character():
    """Every character of Unicode 16, unless it is for private use."""
    known = normalizers.Replace(Regex(r"[\p{Cn}\p{Co}]+"), "")
    return known.normalize_str("".join(chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000))


def save_with_byte_vocabulary(folder, normalizer):
    """A tokenizer whose ids spell out the normalised text."""
    alphabet = sorted(splitters.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({character: index for index, character in enumerate(alphabet)}, []))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = splitters.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))


def assert_same_normalization(isotone, folder, normalizer, text):
    save_with_byte_vocabulary(folder, normalizer)
    assert_same(decode(isotone, folder, encode(isotone, folder, text)), normalizer.normalize_str(text))


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_every_character_is_normalized_alike(isotone, tmp_path, every_character, form):
    not_ideographs = [c for c in every_character if not unicodedata.name(c, "").startswith("CJK UNIFIED")]
    text = "".join(f"{unicodedata.normalize('NFD', c)}\u0345{c}\u0334" for c in not_ideographs)
    assert_same_normalization(isotone, tmp_path, getattr(normalizers, form)(), text)


@pytest.mark.parametrize("option", ["clean_text", "handle_chinese_chars", "strip_accents"])
def test_every_character_is_cleaned_alike(isotone, tmp_path, every_character, option):
    off = dict.fromkeys(["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"], False)
    normalizer = normalizers.BertNormalizer(**off | {option: True})
    assert_same_normalization(isotone, tmp_path, normalizer, every_character + "\ue000\U000f0000")


def test_word_piece_gives_the_same_ids_and_text(isotone, llama_cpp_source, tmp_path):
    shutil.copy(hf_hub_download(WORD_PIECE_MODEL, "tokenizer.json"), tmp_path)
    tokenizer = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    long_words = "".join(f" [SEP] {'é' * size}" for size in [99, 100, 101, 50_000])
    text = source_code() + generated_unicode(seed=4, count=30_000) + long_words
    # The GGUF has the same vocabulary.
    for model in [tmp_path, vocabulary_file(llama_cpp_source, "bert-bge")]:
        assert_same_ids_and_text(isotone, model, tokenizer, text)


def test_every_character_has_the_same_category(isotone, tmp_path, every_character):
    classes = [r"\p{Lu}", r"\p{Ll}", r"\p{L}", r"\p{M}", r"\d", r"\p{N}", r"\p{P}", r"\p{S}", r"\s"]
    steps = [
        normalizers.Replace(Regex(members), chr(0xE000 + index)) for index, members in enumerate(classes)
    ]
    assert_same_normalization(isotone, tmp_path, normalizers.Sequence(steps), every_character)


GGUF_VOCABULARIES = [
    *["llama-spm", "llama-bpe", "qwen2", "qwen35", "gpt-2", "phi-3", "gemma-4", "bert-bge"],
    *["command-r", "deepseek-coder", "falcon", "mpt", "refact", "starcoder"],
]


@pytest.mark.parametrize("name", GGUF_VOCABULARIES)
def test_gguf_gives_the_ids_that_llama_cpp_expects(isotone, llama_cpp_source, name):
    model = vocabulary_file(llama_cpp_source, name)
    mark = "\n__ggml_vocab_test__\n"
    texts = Path(f"{model}.inp").read_bytes().decode().removesuffix(mark).split(mark)
    lines = Path(f"{model}.out").read_text(encoding="utf-8").splitlines()
    assert len(texts) == len(lines) > 40
    # A control token keeps the texts apart, so one run serves them all.
    tokens, _, types = read_gguf_vocabulary(model)
    separator = types.index(CONTROL)
    expected = [index for line in lines for index in [*map(int, line.split()), separator]]
    actual = encode(isotone, model, "".join(text + tokens[separator] for text in texts))
    assert_same(actual, expected, lambda ids: [tokens[index] for index in ids])
    if name != "bert-bge":  # which keeps neither case nor spaces
        whole = "".join(texts)
        assert decode(isotone, model, encode(isotone, model, whole)) == whole


def test_gguf_gives_the_same_ids_as_tokenizers(isotone, llama_cpp_source):
    model = vocabulary_file(llama_cpp_source, "llama-bpe")
    tokenizer = byte_level_from_gguf(model, LLAMA3_WORDS, ignore_merges=True)
    assert_same_ids_and_text(
        isotone, model, tokenizer, source_code() + generated_unicode(seed=3, count=30_000)
    )


def test_turn_markers_of_phi_3_take_the_space_after_them(isotone, llama_cpp_source):
    model = vocabulary_file(llama_cpp_source, "phi-3")
    spaced = encode(isotone, model, "<|user|>\nHello<|end|>\n<|assistant|>\n")
    assert spaced == encode(isotone, model, "<|user|>Hello<|end|><|assistant|>")
    assert len(spaced) == 4
