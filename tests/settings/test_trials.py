import pytest
from configs import config, nested, tiny_plan

from topicap.io.errors import InputError
from topicap.pipeline.plan import Undecided
from topicap.pipeline.stages.sweep import add_sweep
from topicap.settings.load import load_settings
from topicap.settings.schema import Sweep
from topicap.settings.trials import trials_of


def trials(settings, **more):
    return trials_of("s", Sweep(row="updown-xe", settings=settings, **more))


def test_a_grid_has_every_combination_whether_its_keys_are_dotted_or_nested():
    expected = [{"xe.epochs": epochs, "beam": beam} for epochs in (1, 2) for beam in (3, 4)]
    assert trials({"xe.epochs": [1, 2], "beam": [3, 4]}) == expected
    assert trials({"xe": {"epochs": [1, 2]}, "beam": [3, 4]}, trials=9) == expected


def test_random_trials_follow_their_seed_and_their_ranges_and_more_of_them_keep_the_first():
    settings = {
        "xe.learning_rate": {"low": 1e-5, "high": 1e-1, "log": True},
        "beam": {"low": 1, "high": 3, "integer": True},
    }
    many = trials(settings, trials=400)
    assert many[:5] == trials(settings, trials=5) != trials(settings, trials=5, seed=1)
    rates = sorted(trial["xe.learning_rate"] for trial in many)
    assert rates[0] >= 1e-5 and rates[-1] <= 1e-1 and 5e-4 < rates[200] < 2e-3
    assert {trial["beam"] for trial in many} == {1, 2, 3}
    assert len({str(trial) for trial in trials({"beam": list(range(9))}, trials=8)}) == 8


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"settings": {"beam": []}}, "beam: [] should list at least one value"),
        ({"settings": {"beam": 3}}, "beam: 3 should list"),
        ({"settings": {"beam": [1, 0]}}, "sweeps.s.settings.beam: 0 should be greater"),
        ({"settings": {"beam": {"low": 1, "high": 5}}}, "trials: is required with a range"),
        ({"settings": {"beam": {"low": 1.2, "high": 1.8, "integer": True}}, "trials": 2}, "is empty"),
        ({"settings": {"beam": {"low": 0, "high": 1, "log": True}}, "trials": 2}, "should start above 0"),
        ({"settings": {"beam": {"low": 1, "hgih": 5}}, "trials": 2}, "sweeps.s.settings.beam.high"),
        ({"settings": {"beam": {"low": 1, "high": 5}}, "trials": 10**9}, "the most is 1,000"),
        ({"settings": {"scst.epochs": [1, 2]}}, "Sweep the model's -scst row"),
        ({"settings": {"priors.sae.widht": [8]}}, "sweeps.s.settings.priors.sae.width"),
        ({"settings": {"features": ["region"]}}, "the nearest valid value is 'regions'"),
        ({"settings": {"beam": [1]}, "row": "updwn-xe"}, "sweeps.s.row: 'updwn-xe' is not known"),
        ({"settings": {"beam": [1]}, "row": "winner-xe"}, "go round in a circle"),
    ],
)
def test_an_error_in_a_sweep_names_its_key(sweep, message):
    with pytest.raises(InputError) as raised:
        load_settings(
            config(nested("sweeps.s", {"row": "updown-xe"} | sweep), nested("models.winner.winner_of", "s"))
        )
    assert message in str(raised.value)


def test_a_key_that_the_row_does_not_read_is_refused_and_a_winner_waits_for_its_sweep(tmp_path):
    def plan(**settings):
        return tiny_plan(
            tmp_path,
            nested("sweeps.s", {"row": "updown-xe", "settings": settings}),
            nested("models.winner.winner_of", "s"),
        )

    with pytest.raises(InputError, match="kl_weight: updown-xe does not read it"):
        add_sweep(plan(kl_weight=[0.1, 1], train_share=[0.5, 1]), "s")
    with pytest.raises(Undecided):
        plan(train_share=[0.5, 1]).row("winner-xe")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (
            {"ensemble": ["updown-xe", "pretrained"]},
            "must share a vocabulary.*pretrained writes the tokens of",
        ),
        ({"ensemble": ["nearest", "updown-scst"]}, "must share a vocabulary"),
        ({"ensemble": ["updown-xe", "both"]}, "go round in a circle"),
        (
            {"ensemble": ["updown-xe", "aoanet-xe"], "overrides": {"xe": {"epochs": 1}}},
            "an ensemble is not trained",
        ),
        ({"like": "updown", "overrides": {"search": {"groups": 2}}}, "multiple of search.groups"),
        ({"like": "updown", "overrides": {"search": {"temperature": 2}}}, "is for sampling"),
        ({"like": "updown", "overrides": {"xe": {"epochs": 0}}}, "unless the row has `start_from`"),
        ({"like": "pretrained", "overrides": {"features": "vgg"}}, "needs features whose backbone is"),
    ],
)
def test_parts_that_do_not_fit_are_refused_with_the_config(entry, message):
    with pytest.raises(InputError, match=message):
        load_settings(config(nested("models.both", entry)))
