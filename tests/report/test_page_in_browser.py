"""What a reader sees and can do in the report, on two projects whose runs are made up."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect
from report.made_up_runs import BEST_EPOCHS, IMAGES, Project

from topicap.pipeline.results import main
from topicap.report import page as report_page
from topicap.report.verdict import Verdict

# Both papers' rows with three seeds, a sweep, and a model of the user's. The best row has no attention.
PAPER_SCORES = {
    **{"topic-xe": 100, "t-oe-vgg-xe": 110, "t-oe-resnet-xe": 150, "t-oe-att-xe": 120},
    **{"updown-xe": 105, "updown-low-rate-xe": 90, "updown-clta-sae-xe": 115, "updown-scst": 130},
    **{"aoanet-xe": 112, "aoanet-clta-sae-xe": 112.5, "with-a-wider-lstm-and-no-dropout-xe": 85},
}
PAPER_CONFIG = {
    "seeds": [1, 2, 3],
    "models": {
        "with-a-wider-lstm-and-no-dropout": {"like": "updown", "overrides": {"model": {"width": 128}}}
    },
    "comparisons": [
        ["topic-xe", "t-oe-resnet-xe"],
        ["t-oe-vgg-xe", "t-oe-resnet-xe"],
        ["t-oe-resnet-xe", "t-oe-att-xe"],
        ["updown-xe", "updown-clta-sae-xe"],
        ["updown-low-rate-xe", "updown-clta-sae-xe"],
        ["aoanet-xe", "aoanet-clta-sae-xe"],
        ["updown-xe", "with-a-wider-lstm-and-no-dropout-xe"],
    ],
    "sweeps": {
        "rate": {
            "row": "aoanet-xe",
            "settings": {"xe.learning_rate": [0.001, 0.002], "model.dropout": [0.1, 0.2]},
        }
    },
}
MARKUP = "<img src=x onerror=alert(1)> a red </script> bar"
WRITTEN = [
    "a Red ball and a red ring",
    "a blue ball",
    "a hundred coloured bars",
    MARKUP,
    "a ring on the…",
    "a bar",
]
TRUE = ["a crimson ball", "a red ball", "some red bars", "a bar", "a ring", "a bar"]

# A tuned pretrained model whose loss chose epoch 2, although epoch 3 has the highest CIDEr.
LOSS_CHOSE = [
    {"epoch": epoch, "loss": 3 / epoch, "val_loss": loss, "val_cider": cider, "saved": saved}
    for epoch, loss, cider, saved in [(1, 2.0, 60, 1), (2, 1.5, 80, 1), (3, 1.6, 95, 0), (4, 1.8, 70, 0)]
]
CHINESE = ["一只狗在草地上奔跑", "穿红色T恤的男孩", "一个 红色 的 球", "两只猫"]


@pytest.fixture(scope="module")
def papers(tmp_path_factory):
    own = {"topic-xe": ["a green ball", "a red ball"]}
    return Project(
        tmp_path_factory.mktemp("papers"), PAPER_SCORES, TRUE, WRITTEN, PAPER_CONFIG, own_captions=own
    )


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """One seed of the rows for a few photographs, with Chinese captions."""
    scores = {"aoanet-xe": 30, "pretrained": 80, "rank4": 75, "pretrained-zero": 50, "nearest": 25}
    own = {
        "models": {
            "rank4": {"like": "pretrained", "overrides": {"model": {"rank": 4, "prompt": "<b>描述</b>"}}}
        },
        "comparisons": [["aoanet-xe", "pretrained"], ["pretrained", "rank4"]],
    }
    references, curves = ["红色的小狗", "一个男孩"], {"pretrained": LOSS_CHOSE}
    return Project(tmp_path_factory.mktemp("photos"), scores, references, CHINESE, own, curves=curves)


def shown_images(page):
    """Return the number of each test image in the gallery."""
    names = page.locator("#photos img").evaluate_all("images => images.map(image => image.alt)")
    return [int(re.search(r"\d+", name)[0]) for name in names]


def text_of(locator):
    return " ".join(locator.inner_text().split())


def is_on_screen(locator):
    box = locator.bounding_box()
    return box["y"] >= -1 and box["y"] + box["height"] <= locator.page.viewport_size["height"]


def test_the_first_screen_names_each_paper_with_its_claim_and_its_verdicts(visit, papers):
    page = visit(papers.address, 1280, 800)
    assert "is Topic-guided LSTM + order embeddings. Its test CIDEr is 150.0" in text_of(
        page.locator(".lead")
    )
    assert "11 models captioned 12 test images, and scores are means over 3" in text_of(
        page.locator(".summary")
    )
    guided, prior, own = page.locator(".paper").all()
    assert is_on_screen(guided) and is_on_screen(prior)

    assert re.match(r"Guiding Attention .* Popattia et al\. The paper claims that", text_of(guided))
    assert "Of 2 controlled tests of this claim, 1 supports it and 1 contradicts it." in text_of(guided)
    assert "Adding order embeddings to Topic-guided LSTM raised CIDEr by 50.0. Better" in text_of(guided)
    assert "from histograms 64px 2x2 grid to histograms 96px 3x3 grid raised CIDEr by 40.0" in text_of(guided)
    assert "order embeddings lowered CIDEr by 30.0. Worse" in text_of(guided)

    assert re.match(r"Injecting Prior Knowledge .* Goel et al\. The paper claims that", text_of(prior))
    assert "Of 2 controlled tests of this claim, 1 supports it and 1 shows no clear" in text_of(prior)
    confounded = text_of(prior.locator("li").first)
    assert confounded.startswith("Up-Down + CLTA + SAE scored 10.0 CIDEr above Up-Down.")
    assert "differ in xe.learning_rate, and the controlled comparison is against Up-Down (low" in confounded

    assert text_of(own).startswith(
        "Your own comparisons Up-Down (with-a-wider-lstm-and-no-dropout) scored 20.0"
    )


def test_a_phones_first_screen_has_the_best_model_and_the_first_papers_outcome(visit, papers):
    page = visit(papers.address)
    assert is_on_screen(page.locator(".lead")) and is_on_screen(page.locator(".outcome").first)


def test_a_rows_code_appears_only_beside_its_readable_name(visit, papers):
    page = visit(papers.address)
    assert page.locator("#scores code").all_inner_texts() == list(PAPER_SCORES)
    page.locator("script, svg text, td code, .model code").evaluate_all("all => all.forEach(p => p.remove())")
    assert not re.search(r"-xe\b|-scst\b|t-oe|[0-9a-f]{12}", page.locator("body").text_content())


def test_a_note_on_most_rows_names_the_exceptions(visit, papers):
    notes = visit(papers.address).locator("#scores li").all_inner_texts()
    vgg = "Topic-guided LSTM + order embeddings (vgg features)"
    assert f"Features: histograms 96px 3x3 grid. This applies to every model except {vgg}." in notes
    assert f"Features: histograms 64px 2x2 grid. This applies to {vgg}." in notes


def test_search_reads_the_models_captions_by_default_and_marks_the_matches(visit, papers):
    page = visit(papers.address)
    page.fill("#search", "red")
    # Image 1 has the word only in its reference, and image 2 has "hundred".
    assert shown_images(page) == [0, 3, 6, 9]
    assert page.locator(".caption mark").all_inner_texts() == ["Red", "red", "red"] * 2
    assert page.locator(".caption").all_inner_texts() == [WRITTEN[0], MARKUP] * 2
    assert "4 of 4 test images with “red” in this model's captions" in text_of(page.locator("#count"))

    page.select_option("#within", "true")
    assert shown_images(page) == [1, 2, 7, 8]
    assert page.locator("#photos mark").count() == page.locator(".references mark").count() == 4

    page.select_option("#other", "topic-xe")
    page.fill("#search", "green")
    for within, expected in {"own": [], "any": list(range(0, IMAGES, 2))}.items():
        page.select_option("#within", within)
        assert shown_images(page) == expected


def test_a_phrase_is_marked_across_words_that_have_attention(visit, papers):
    page = visit(papers.address + "#captions?row=updown-xe&search=red+ball")
    first = page.locator(".caption").first
    assert "".join(first.locator("mark").all_text_contents()) == "Red ball"
    assert first.locator(".word").count() == 7
    page.fill("#search", "…")
    assert page.locator(".caption").all_inner_texts() == ["a ring on the…"] * 2


def test_furthest_behind_compares_with_the_methods_baseline_and_prints_the_difference(visit, papers):
    page = visit(papers.address)
    page.select_option("#order", "behind")
    for row, baseline in {
        "updown-clta-sae-xe": "updown-low-rate-xe",  # the controlled one of its two comparisons
        "t-oe-att-xe": "t-oe-resnet-xe",
        "updown-scst": "updown-xe",  # It is in no comparison.
        "aoanet-clta-sae-xe": "aoanet-xe",
    }.items():
        page.select_option("#row", row)
        assert page.input_value("#other") == baseline
        assert text_of(page.locator("#other-control .menu span")).endswith(", its baseline")
        leads = np.round(papers.per_image[row], 1) - np.round(papers.per_image[baseline], 1)
        assert leads[shown_images(page)] == pytest.approx(np.sort(leads)[:8])
        side = "behind" if leads.min() < 0 else "ahead of"
        assert (
            text_of(page.locator(".difference").first) == f"{abs(leads.min()):.1f} CIDEr {side} its baseline"
        )

    page.select_option("#other", "topic-xe")
    page.select_option("#row", "t-oe-att-xe")
    assert text_of(page.locator(".difference").first).endswith("ahead of Topic-guided LSTM")
    page.select_option("#other", "")
    assert page.input_value("#order") == "first" and not page.locator(".difference").count()


def test_a_page_with_only_some_of_the_images_holds_the_one_that_is_furthest_behind(
    visit, tmp_path, monkeypatch
):
    monkeypatch.setattr(main, "GALLERY_IMAGES", 7)
    project = Project(tmp_path, {"aoanet-xe": 50, "aoanet-scst": 50}, TRUE, WRITTEN)
    leads = np.subtract(project.per_image["aoanet-scst"], project.per_image["aoanet-xe"])
    page = visit(project.address + "#captions?row=aoanet-scst&order=behind")
    shown = shown_images(page)
    assert (len(shown), shown[0], shown[-1]) == (7, leads.argmin(), leads.argmax())


def test_a_best_model_without_the_highest_cider_opens_the_page_with_the_reason(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(
        report_page, "judge", lambda dataset, rows: Verdict(rows[1], "The lead may be chance.")
    )
    page = visit(Project(tmp_path, {"aoanet-xe": 51, "pretrained": 50}, TRUE, WRITTEN).address)
    assert "(fine-tuned). Its test CIDEr is 50.0. The lead may be chance." in text_of(
        page.locator(".summary")
    )
    assert page.input_value("#row") == "pretrained"


def test_a_model_without_attention_says_that_others_have_it(visit, papers):
    page = visit(papers.address)
    assert page.input_value("#row") == "t-oe-resnet-xe" and not page.locator(".word").count()
    assert re.search("has no attention maps.* 8 others have", text_of(page.locator("#hint")))
    without = page.locator("#row optgroup[label^=Without] option").evaluate_all(
        "all => all.map(o => o.value)"
    )
    assert without == ["topic-xe", "t-oe-vgg-xe", "t-oe-resnet-xe"]
    page.get_by_role("link", name="Up-Down (self-critical)").first.click()
    expect(page.locator("#hint")).to_contain_text("Point at an underlined word")
    assert page.input_value("#row") == "updown-scst" and page.locator(".word").count()


def view_of(page):
    """Return what the controls say, what the menus show, and what the gallery shows."""
    controls = [page.input_value(f"#{name}") for name in ("row", "other", "order", "search", "within")]
    return controls, page.locator(".menu span").all_inner_texts(), page.locator("#photos").inner_text()


def test_the_controls_and_the_gallery_agree_after_back_forward_and_reload(visit, papers, photos):
    page = visit(papers.address)
    views = [view_of(page)]
    for act in (
        lambda: page.select_option("#row", "aoanet-clta-sae-xe"),
        lambda: page.select_option("#order", "behind"),
        lambda: page.locator("#search").press_sequentially("ball"),  # Its four keys are one step.
    ):
        act()
        views.append(view_of(page))
    assert len({gallery for _, _, gallery in views}) == 4

    page.get_by_role("link", name="Scores").click()
    page.goto(photos.address)
    page.go_back()  # This loads the report again, at the link to the scores.
    assert view_of(page) == views[-1]
    for expected in reversed(views):
        page.go_back()
        assert view_of(page) == expected
    page.go_forward()
    page.reload()
    assert view_of(page) == views[1]


def test_a_verdict_links_to_its_captions_and_an_outdated_address_still_opens(visit, papers):
    page = visit(papers.address + "#captions?row=gone&order=sideways&other=t-oe-resnet-xe")
    assert view_of(page)[0] == ["t-oe-resnet-xe", "", "first", "", "own"]
    page.locator(".paper li", has_text="to AoANet").get_by_role("link").click()
    expect(page.locator("#row")).to_have_value("aoanet-clta-sae-xe")
    assert page.input_value("#other") == "aoanet-xe" and is_on_screen(page.locator("#row"))
    page.click("#more")
    assert shown_images(page) == list(range(IMAGES)) and page.locator("#more").is_hidden()


# Returns the text of each visible cell that leaves its table's box, and of each number that is on two lines.
CUT_CELLS = """() => [...document.querySelectorAll("td, dd, .interval")].filter(cell => {
    if (!cell.checkVisibility()) return false;
    const box = (cell.closest(".table") || document.body).getBoundingClientRect(), range = new Range();
    range.selectNodeContents(cell.firstChild || cell);
    const lines = [...range.getClientRects()];
    const isBroken = cell.matches(".number, .interval") && new Set(lines.map(line => line.top)).size > 1;
    return isBroken || lines.some(line => line.left < box.left - 1 || line.right > box.right + 1);
}).map(cell => cell.textContent)"""


@pytest.mark.parametrize("width", [390, 800])
def test_no_number_is_cut_on_a_narrow_screen(visit, papers, width):
    page = visit(papers.address, width)
    page.evaluate("document.querySelectorAll('#topics details, .model').forEach(part => part.open = true)")
    assert re.search(r"\+50\.0 \+\d+\.\d to \+\d+\.\d", text_of(page.locator("#comparisons tbody")))
    assert page.evaluate(CUT_CELLS) == []


def test_a_wide_screen_has_tables_with_columns_until_it_gets_narrow(visit, papers):
    page = visit(papers.address, 1280)
    assert not page.locator(".stacked").count()
    page.set_viewport_size({"width": 390, "height": 700})
    expect(page.locator("#comparisons .stacked")).to_have_count(1)


def test_a_phones_menus_show_the_whole_name(visit, papers):
    page = visit(papers.address + "#captions?row=t-oe-att-xe&other=t-oe-vgg-xe")
    for control, name in {
        "row": "Topic-guided LSTM + order embeddings + attention",
        "other": "Topic-guided LSTM + order embeddings (vgg features)",
    }.items():
        menu = page.locator(f"#{control}-control .menu")
        assert text_of(menu.locator("span")) == name
        assert menu.evaluate(
            "menu => menu.scrollWidth <= menu.clientWidth && menu.scrollHeight <= menu.clientHeight"
        )
        assert menu.locator("select").bounding_box() == pytest.approx(menu.bounding_box(), abs=3)


def settings_of(page, row):
    lines = page.locator(f"#settings-{row} dl div")
    return dict(
        lines.evaluate_all("all => all.map(line => [...line.children].map(part => part.textContent))")
    )


def test_a_row_links_to_readable_settings_that_mark_what_its_baseline_has_otherwise(visit, papers):
    page = visit(papers.address)
    page.locator("#scores tr", has_text="updown-clta-sae-xe").get_by_role("link", name="settings").click()
    heading = page.get_by_role("heading", name="Settings of Up-Down + CLTA + SAE")
    expect(heading).to_be_in_viewport()
    settings = settings_of(page, "updown-clta-sae-xe")
    assert settings["model.attention"] == "clta (baseline: additive)"
    assert settings["sae.kind"] == "denoising (baseline: none)"
    assert (settings["xe.learning_rate"], settings["beam"]) == ("0.003", "5")
    assert not [key for key in settings if key.startswith(("scst.", "guidance.", "features.proposals"))]
    assert page.locator("#scores").get_by_role("link", name="curve").count() == len(PAPER_SCORES)


def rings(page, row):
    """Return, for each of the row's charts, its title and what its rings say."""
    charts = page.locator(f"#curve-{row} .chart").all()
    return {
        c.locator("figcaption").text_content(): c.locator(".chosen title").all_text_contents() for c in charts
    }


def test_a_row_links_to_its_curve_with_each_seeds_chosen_epoch_marked(visit, papers):
    page = visit(papers.address)
    page.locator("#scores tr", has_text="aoanet-xe").get_by_role("link", name="curve").click()
    curve = page.locator("#curve-aoanet-xe")
    expect(curve.locator("svg").first).to_be_in_viewport()
    assert rings(page, "aoanet-xe")["Validation CIDEr"] == [
        f"seed {seed}, epoch {epoch}: 112.00" for seed, epoch in BEST_EPOCHS.items()
    ]
    assert "epoch 2 of 4 with seed 2" in text_of(curve)
    ring = curve.locator(".chosen").first
    points = curve.locator("polyline").first.get_attribute("points").split()
    assert f"{ring.get_attribute('cx')},{ring.get_attribute('cy')}" == points[2]
    assert points[2] == min(points, key=lambda point: float(point.split(",")[1]))  # It is drawn highest.


def test_a_sweep_has_a_plot_for_each_setting_and_marks_its_winner(visit, papers):
    sweeps = visit(papers.address).locator("#sweeps")
    assert text_of(sweeps.locator("h3")) == "rate: 4 trials of AoANet"
    assert sweeps.locator("img").evaluate_all("all => all.map(plot => plot.naturalWidth > 0)") == [True, True]
    assert sweeps.locator("mark").all_inner_texts() == ["43.00"]


def test_the_chosen_epoch_is_the_one_that_the_run_saved_and_not_the_highest_cider(visit, photos):
    page = visit(photos.address)
    losses = {"Validation loss": ["seed 1, epoch 2: 1.50"], "Training loss": ["seed 1, epoch 2: 1.50"]}
    assert rings(page, "pretrained") == {"Validation CIDEr": ["seed 1, epoch 2: 80.00"], **losses}
    cells = page.locator("#scores td[data-label='Validation CIDEr']").all_text_contents()
    assert cells == ["30.00", "80.00", "75.00", "50.00", "25.00"]
    assert page.locator("#scores td[data-label='Chosen epoch']").all_text_contents()[1:3] == ["2", "3"]


def test_pretrained_rows_are_named_and_judged_against_those_that_need_no_training(visit, photos):
    page = visit(photos.address)
    answer = text_of(page.locator("#answer"))
    assert "The best model on validation is SmolVLM-256M (fine-tuned)." in answer
    assert "has CIDEr 80.0 against 50.0 for SmolVLM-256M (zero-shot): better" in answer
    assert "Nearest neighbour: It copies the caption" in answer and "The paper" not in answer
    assert re.search("above AoANet. Not counted .* may have seen COCO", answer)
    assert "(rank4, fine-tuned) scored 5.0 CIDEr below SmolVLM-256M (fine-tuned). Needs more seeds" in answer
    assert page.locator("#scores").get_by_role("link", name="curve").count() == 3
    assert settings_of(page, "rank4")["model.prompt"].startswith("<b>描述</b> (baseline: ")
    assert not {"xe.learning_rate", "model.width"} & settings_of(page, "pretrained-zero").keys()
    assert "One other has: AoANet" in text_of(page.locator("#hint"))


def test_chinese_is_searched_without_spaces_and_its_words_show_attention(visit, photos):
    page = visit(photos.address + "#captions?row=aoanet-xe")
    assert page.locator(".caption").all_inner_texts() == CHINESE * 2
    for query, expected, marks in [
        ("红色", [1, 2], "红色红色"),
        ("色的球", [2], "色 的 球"),
        ("t", [1], "T"),
    ]:
        page.fill("#search", query)
        assert shown_images(page) == [n for n in range(IMAGES) if n % 4 in expected]
        assert "".join(page.locator(".caption mark").all_text_contents()) == marks * 3

    page.fill("#search", "狗")
    page.locator(".word").nth(1).hover()
    veil = "c => [[9, 9], [90, 9]].map(place => c.getContext('2d').getImageData(...place, 1, 1).data[3])"
    assert page.locator("canvas").first.evaluate(veil) == [204, 0]
