"""Which columns are taken for the images and the captions, and when the user is asked."""

import json

import pytest
from data.dataset_folders import flickr, write

from topicap.data.read import read_dataset
from topicap.io.errors import InputError

DOG, CATS = "A dog runs on the beach", "Two cats sleep on a sofa"


@pytest.fixture
def read(tmp_path):
    def read(content, name="c.csv", **choices):
        for image in ("a.jpg", "b.jpg"):
            write(tmp_path / image)
        write(tmp_path / name, content)
        return read_dataset(tmp_path, **choices)

    return read


def texts(dataset):
    return [caption.text for image in dataset.images for caption in image.captions]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("projection", ["Frontal", "Lateral"]),
        ("text", ["dog", "cat"]),
        ("text", ["狗", "猫"]),
        ("breed", ["golden retriever", "border collie"]),
        ("view", ["seen from above", "seen from below"] * 10),
        ("tags", ["dog sand sea sky", "cat sofa room lamp"]),
    ],
)
def test_labels_are_captions_only_when_asked_for(read, column, values):
    sheet = f"image,{column}\n" + "".join(f"{'ab'[n % 2]}.jpg,{value}\n" for n, value in enumerate(values))
    with pytest.raises(
        InputError, match=rf"(?s)c\.csv.*image +a\.jpg\n +{column} +{values[0]}\n.*--caption-column"
    ):
        read(sheet)
    assert texts(read(sheet, caption_column=[column.upper()]))[0] == values[0]


def test_single_words_under_the_header_caption_are_read_and_reported(read):
    assert (
        "caption columns that hold labels or single words: 1 (caption)"
        in read("image,caption\na.jpg,Dog").problems
    )


def test_sentences_are_found_among_labels_numbers_and_addresses(read):
    sheet = f"n,foto,art,quelle,satz\n1,a.jpg,Tier,https://example.org/a/b/c,{DOG}\n2,b.jpg,Tier,,{CATS}\n"
    dataset = read(sheet)
    assert (texts(dataset), dataset.chosen.image_column) == ([DOG, CATS], "foto")


def test_a_second_column_of_sentences_is_reported_and_can_be_added(read):
    sheet = f"image,caption,another one\na.jpg,{DOG},{CATS}\n"
    assert "columns that are not read as captions: 1 (another one)" in read(sheet).problems
    assert texts(read(sheet, caption_column=["caption", "another one"])) == [DOG, CATS]


def test_two_languages_and_two_pictures_need_a_choice(read):
    records = [{"before": "a.jpg", "after": "b.jpg", "said": {"en": DOG, "de": "Ein Hund rennt am Strand"}}]
    with pytest.raises(InputError, match=r"(?s)images could be in any of before, after.*--image-column"):
        read(records, "c.json")
    with pytest.raises(InputError, match=r"(?s)captions could be in any of said\.en, said\.de.*Ein Hund"):
        read(records, "c.json", image_column="after")
    (image,) = read(records, "c.json", image_column="after", caption_column=["said.en"]).images
    assert (image.file, image.captions[0].text) == ("b.jpg", DOG)


def test_a_column_with_no_header_is_named_by_its_number(read):
    assert texts(read(f"a.jpg,{DOG},{CATS}\n", caption_column=["3"])) == [CATS]


def test_a_named_column_that_is_not_there_lists_those_that_are(read):
    with pytest.raises(InputError, match=rf"(?s)no column 'titel'.*caption +{DOG}"):
        read(f"image,caption\na.jpg,{DOG}\n", caption_column=["titel"])


def test_a_column_can_be_chosen_in_cocos_format_but_not_in_a_token_file(read, tmp_path):
    annotations = [{"image_id": 1, "caption": DOG, "short": "A dog"}]
    document = {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": annotations}
    assert texts(read(document, "c.json", caption_column=["short"])) == ["A dog"]
    with pytest.raises(InputError, match="no columns to choose from"):
        read_dataset(flickr(tmp_path / "flickr"), caption_column=["short"])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (DOG.split(), [DOG]),
        ([DOG.split(), CATS.split()], [DOG, CATS]),
        (["小狗在跑", "一只狗在沙滩上", "狗在海边玩"], ["小狗在跑", "一只狗在沙滩上", "狗在海边玩"]),
    ],
)
def test_a_list_of_words_is_one_caption(read, value, expected):
    assert texts(read([{"image": "a.jpg", "caption": value}], "c.json")) == expected


def test_text_files_are_read_where_the_table_holds_labels(read, tmp_path):
    write(tmp_path / "a.txt", DOG)
    dataset = read("file,kind\na.jpg,dog\nb.jpg,cat\n")
    assert texts(dataset) == [DOG] and "tables that are not read: 1 (c.csv)" in dataset.problems
    assert (
        "text files beside the images that are not read: 1 (a.txt)"
        in read(f"file,text\nb.jpg,{CATS}").problems
    )


def test_a_detectors_boxes_beside_the_images_are_no_captions(read):
    with pytest.raises(InputError, match="holds labels"):
        read("0 0.5 0.5 0.2 0.3\n", "a.txt")


def test_tags_one_to_a_line_are_not_joined_into_a_sentence(read):
    with pytest.raises(InputError, match="holds labels"):
        read("dog\nsand\nsea\n", "a.txt")


def test_nested_namesakes_do_not_displace_the_outer_columns(read):
    inner = {"path": "b.jpg", "caption": CATS, "split": "test"}
    dataset = read([{"image": "a.jpg", "caption": DOG, "source": inner}], "c.json")
    assert (texts(dataset), dataset.images[0].file, dataset.split_name) == ([DOG], "a.jpg", "seeded")
    assert "columns that are not read as captions: 1 (source.caption)" in dataset.problems
    with pytest.raises(InputError, match=r"any of en\.caption, de\.caption"):
        read([{"image": "a.jpg", "en": {"caption": DOG}, "de": {"caption": "Ein Hund rennt"}}], "c.json")


def test_a_table_of_classes_does_not_displace_the_text_files(read, tmp_path):
    write(tmp_path / "a.txt", DOG)
    assert texts(read("id,description\n1,Animals with four legs\n")) == [DOG]


@pytest.mark.parametrize(
    ("records", "rivals"),
    [
        ([{"text": DOG, "notes": CATS}], "text, notes"),
        ([{"text": "What is shown here?", "answer": "dog"}], "text, answer"),
        ([{"summary": DOG, "parts": [{"caption": "Its left ear"}]}], r"summary, parts\.caption"),
        ([{"title": DOG, "comment": "What a lovely shot"}], "title, comment"),
    ],
)
def test_a_familiar_name_does_not_win_over_another_column_of_sentences(read, records, rivals):
    with pytest.raises(InputError, match=rf"(?s)could be in any of {rivals}\..*--caption-column"):
        read([{"image": "a.jpg"} | record for record in records], "c.json")


def test_one_text_that_every_record_repeats_is_not_a_caption(read):
    said = [("a.jpg", DOG), ("b.jpg", CATS), ("a.jpg", "A wet dog by the sea")]
    prompts = [{"image": name, "text": "Say what you see here."} for name, _ in said]
    with pytest.raises(InputError, match="one repeated text"):
        read(prompts, "c.json")
    replies = [prompt | {"reply": text} for prompt, (_, text) in zip(prompts, said, strict=True)]
    assert read(replies, "c.json").chosen.caption_columns == ("reply",)


def test_columns_that_repeat_each_other_are_one_candidate(read):
    sheet = f"SourceFile,ImageDescription,Caption-Abstract\na.jpg,,{DOG}\nb.jpg,{CATS},{CATS}\n"
    assert texts(read(sheet)) == [DOG, CATS]


def test_a_products_name_is_not_its_description(read):
    dataset = read(f"name,image,description\nBig Red Beach Towel,a.jpg,{DOG}\n")
    assert texts(dataset) == [DOG] and "columns that are not read as captions: 1 (name)" in dataset.problems
    with pytest.raises(InputError, match="description is empty"):
        read("name,image,description\nBig Red Beach Towel,a.jpg,\n")


def test_image_columns_that_agree_are_one_and_those_that_differ_need_a_choice(read):
    assert texts(read(f"large,small,text\n/a.jpg,/a.jpg,{DOG}\n")) == [DOG]
    with pytest.raises(InputError, match="images could be in any of file_name, image"):
        read(f"image,file_name,text\na.jpg,b.jpg,{DOG}\n")


def test_a_conversation_may_have_its_image_in_the_users_turn(read):
    question = [{"type": "image_url", "image_url": {"url": "b.jpg"}}, {"type": "text", "text": "What is it?"}]
    turns = [{"role": "User", "content": question}, {"role": "assistant", "content": CATS}]
    tagged = [{"from": "user", "value": "<img>b.jpg</img>\nWhat is it?"}, {"from": "gpt", "value": CATS}]
    for record in ({"messages": turns}, turns, {"conversations": tagged}):
        (image,) = read([record], "c.json").images
        assert (image.file, [caption.text for caption in image.captions]) == ("b.jpg", [CATS])


def test_json_with_any_keys_is_parsed_however_it_is_indented(read):
    assert texts(read(json.dumps([{"views": ["a.jpg"], "finding": DOG}], indent=1), "c.json")) == [DOG]
    assert texts(read([[CATS, "b"], [DOG, "a"]], "c.json")) == [DOG, CATS]


def test_answers_to_follow_up_questions_are_read_only_on_request(read):
    said = [("human", "Describe it."), ("gpt", DOG), ("human", "And the sky?"), ("gpt", "It is blue.")]
    records = [{"image": "a.jpg", "turns": [{"from": role, "value": text} for role, text in said]}]
    with pytest.raises(InputError, match=r"(?s)turns\.later\.value +It is blue.*--caption-column"):
        read(records, "c.json")
    assert texts(read(records, "c.json", caption_column=["turns.value"])) == [DOG]
