from topicap.text.tokenizers import Vocabulary


def test_rare_words_are_unknown_and_the_order_is_by_count_then_spelling(tmp_path):
    Vocabulary.count([["the", "dog", "cat"], ["the", "cat", "owl"], ["the", "dog"]], min_count=2).save(
        tmp_path
    )
    vocabulary = Vocabulary.load(tmp_path)
    assert (vocabulary.words, len(vocabulary)) == (["the", "cat", "dog"], 5)
    assert vocabulary.encode(["the", "owl", "dog"]) == [2, vocabulary.unknown, 4]
    assert vocabulary.decode([2, 4]) == "the dog"


def test_a_caption_is_written_with_spaces_only_where_its_script_has_them():
    vocabulary = Vocabulary(["红色", "的", "t", "恤", "红", "色", "a", "cat"])
    for words, caption in [(["红色", "的", "t", "恤"], "红色的t恤"), (["a", "cat"], "a cat")]:
        assert vocabulary.decode(vocabulary.encode(words)) == caption
        assert vocabulary.words_of(caption) == words
