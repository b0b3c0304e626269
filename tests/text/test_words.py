# ruff: noqa: RUF001
import random
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from topicap.metrics.scoring import score_captions
from topicap.text.words import Language, join_words, karpathy_tokens, plain_words, training_tokens


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("A man's T-shirt, size 10.\n", "a mans t shirt size 10"),
        ("black\N{EN DASH}white\N{NO-BREAK SPACE}“cat”", "black white cat"),
        ("Cafe\N{COMBINING ACUTE ACCENT} CAFÉ", "café café"),
        ("Кошка спит!", "кошка спит"),
        ("बिल्ली सो रही है।", "बिल्ली सो रही है"),
        ("love \N{HEAVY BLACK HEART}\N{VARIATION SELECTOR-16}", "love"),
        (" ... ", ""),
        ("A red/green boat,moored.It rains (a lot)", "a red green boat moored it rains a lot"),
        ("sail_boat;lake+pier", "sail boat lake pier"),
        ("A 3.5 m mast, 1,200 gulls at 10:30, 0,5 l.", "a 3.5 m mast 1200 gulls at 10:30 0,5 l"),
        ("Gate 5.Then 6,7 wait", "gate 5 then 6,7 wait"),
        ("A U.S. flag", "a us flag"),
        ("Große Fuß\N{SOFT HYPHEN}bälle", "große fußbälle"),
        ("İnce ince", "ince ince"),
        ("小狗在草地上。", "小狗 在 草地 上"),
        ("赤いTシャツの男性", "赤い t シャツ の 男性"),
        ("แมวนอนบนโต๊ะ", "แมว นอน บน โต๊ะ"),
        ("고양이가 잔다", "고양이가 잔다"),
    ],
)
def test_plain_words(text, words):
    assert plain_words(text) == words.split()


def test_a_capital_i_is_dotless_only_among_turkish_captions():
    turkish, english = ["ILIK SU", "Il\u0131k su", "İki kedi"], ["I see İzmir", *["I see it"] * 9]
    assert {plain_words(text, Language.detect(turkish))[0] for text in turkish} == {"\u0131l\u0131k", "iki"}
    assert plain_words(english[0], Language.detect(english)) == ["i", "see", "izmir"]


def test_captions_that_came_segmented_keep_their_words():
    captions = ["一只 小狗 在 草地上 奔跑", "两个 孩子 在 玩"]
    assert plain_words(captions[0], Language.detect(captions)) == captions[0].split()
    assert not Language.detect([text.replace(" ", "") for text in captions]).segmented
    assert not Language.detect(["A sign on the wall of a shop that says 小狗在草地上"]).segmented


def test_the_papers_tokens_drop_punctuation_inside_words():
    assert karpathy_tokens("A red/green T-shirt, 2.5") == ["a", "redgreen", "t", "shirt", "25"]


@given(st.text(), st.booleans())
def test_tokens_are_their_own_tokens(text, turkish):
    writing = Language(turkish, segmented=True)
    assert plain_words(" ".join(plain_words(text, writing)), writing) == plain_words(text, writing)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Un cerf-volant s'élève au-dessus de l'eau.", "un cerf-volant s'élève au-dessus de l'eau"),
        ("C\u2019è un po\u2019 di neve sull\u2019orto!", "c\u2019è un po\u2019 di neve sull\u2019orto"),
        ("Một chiếc xe_đạp bên hàng_rào", "một chiếc xe_đạp bên hàng_rào"),
        ("A man's T-shirt (2.5 kg), 50% off.", "a man's t-shirt ( 2.5 kg ) 50 % off"),
        (
            "A 'stop' sign, \"Rock 'n' roll\" and the dogs' bowls",
            "a stop sign rock 'n' roll and the dogs' bowls",
        ),
        ("A red/green boat,moored; it rains... -- a lot", "a red/green boat moored it rains a lot"),
        ("Mr. Li's U.S. flag. 1,200 gulls at -5 by No. 7.", "mr. li's u.s. flag 1,200 gulls at -5 by no. 7"),
        ("A B&W photo \N{GRINNING FACE}", "a B&W photo"),
        ("Große Fuß\N{SOFT HYPHEN}bälle, cafe\N{COMBINING ACUTE ACCENT}", "große fußbälle café"),
        ("गाय खड़ी है।", "गाय खड़ी है ।"),
        ("小狗\N{FULLWIDTH COMMA}在草地上 (T-shirt)。", "小狗 在 草地 上 t-shirt"),
        (" ... ", ""),
    ],
)
def test_training_tokens_keep_the_spelling_of_words(text, tokens):
    assert training_tokens(text) == tokens.split()


def test_only_the_english_captions_of_published_datasets_get_the_papers_tokens():
    english, french = ["A man's T-shirt"], ["L'été d'un garçon"]
    assert Language.detect(english, published=True).tokenize(english[0]) == ["a", "mans", "t", "shirt"]
    assert Language.detect(english).tokenize(english[0]) == ["a", "man's", "t-shirt"]
    assert Language.detect(french, published=True).tokenize(french[0]) == ["l'été", "d'un", "garçon"]


SPACED_WORDS = {
    "English": "dog man's isn't T-shirt black/white o'clock Mr. St. U.S. 3.5 1,200 10:30 5kg '90s cannot",
    "French": "l'eau s'élève cerf-volant d\u2019un qu'il aujourd'hui jusqu\u2019à œuf Été",
    "Italian and Catalan": "sull\u2019orto c'è dell'acqua città col·legi d'aigua",
    "Spanish and German": "niño está mar. Straße Fußgänger Über U-Bahn geht's",
    "Vietnamese": "xe_đạp hàng_rào một chiếc Đỏ hồ_nước",
    "Turkish": "İstanbul'da Il\u0131k k\u0131rm\u0131z\u0131 çiçek Ankara\u2019n\u0131n İki",
    "Cyrillic": "Кошка из-за м'яч сім\u2019я ёлка Їжак",
    "Greek": "Σκύλος κήπος θάλασσα απ\u2019τη ΔΡΟΜΟΣ",
    "Armenian and Georgian": "շունը կատուն ինչու՞մ ძაღლი ბაღში",
    "Hebrew": "כלב ג\u05f3ירפה צה\u05f4ל בית\u05beספר יֶלֶד",
    "Arabic and Persian": "قطة نائمةٌ كَلْب می\u200cدود درخت\u200cها ۲\u066b۳",
    "Indic": "बिल्ली क्षेत्र कुत्ता বিড়াল நாய் ಬೆಕ್ಕು ශ්\u200dරී",
    "Korean and Amharic": "고양이가 잔다 2마리 ውሻ ድመት",
}
UNSPACED_WORDS = {
    "Chinese": "小狗 草地 奔跑 红色 孩子 在",
    "Japanese": "赤い シャツ 男性 ボール テニス コート の",
    "Thai": "แมว นอน บน โต๊ะ สุนัข",
}
DECORATIONS = ["{},", "{};", "{}:", "{}!", "{}?", "{} -", "{}…", '"{}"', "“{}”", "«{}»", "({})", "[{}]"]
DECORATIONS += ["{} &", "{} 5%", "¿{}?", "{}،", "{}।", "{} \N{EM DASH}", "{} \N{GRINNING FACE}"]


def random_captions(words, separator, seed):
    """Return captions of six of the words, with some punctuation, each with the words that it was made of."""
    rng, made = random.Random(seed), []
    for _ in range(25):
        chosen = rng.choices(words.split(), k=6)
        pieces = [rng.choice(DECORATIONS).format(word) if rng.random() < 0.3 else word for word in chosen]
        made.append((separator.join(pieces) + rng.choice(["", " ."]), chosen))
    return made


@pytest.mark.parametrize("script", SPACED_WORDS)
def test_the_words_of_a_caption_are_its_tokens(script):
    made = random_captions(SPACED_WORDS[script], " ", seed=script)
    language = Language.detect([caption for caption, _ in made])
    for caption, words in made:
        tokens = [token for token in language.tokenize(caption) if any(map(str.isalnum, token))]
        assert [token for token in tokens if token != "5"] == [language.lower(word) for word in words]


@pytest.mark.parametrize("java", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_tokens_of_a_caption_score_bleu_100_against_it(java, monkeypatch):
    if not java:
        monkeypatch.setenv("PATH", "")
    elif not shutil.which("java"):
        pytest.skip("needs Java")
    scripts = {name: random_captions(words, " ", seed=name) for name, words in SPACED_WORDS.items()}
    scripts |= {name: random_captions(words, "", seed=name) for name, words in UNSPACED_WORDS.items()}
    turkish = scripts.pop("Turkish")
    for made in (turkish, [pair for pairs in scripts.values() for pair in pairs]):
        captions = [caption for caption, _ in made]
        language = Language.detect(captions)
        written = [join_words(language.tokenize(caption)) for caption in captions]
        scores = score_captions(written, [[caption] for caption in captions], ["bleu"])
        assert any("Java-free" in note for note in scores.notes) != java
        assert scores.values["bleu4"] == pytest.approx(100)
