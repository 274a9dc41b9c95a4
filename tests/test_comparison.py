"""What a comparison concludes from its timings."""

import random

import pytest

from accelguard.diagnostics.comparison import Variant, as_markdown, judge


def timed(name, *seconds, **more):
    return Variant(
        name, {(0, "sampler", n): one for n, one in enumerate(seconds)}, **{"accelerated": True} | more
    )


def verdicts(result):
    return [run["verdict"] for run in result["runs"][1:]]


def test_a_gain_is_told_with_the_steps_that_repay_it_and_a_loss_as_a_loss():
    plain, fast = timed("plain", 10, 10.1, 9.9), timed("attention", 6, 6.1, 5.9, trial_seconds=9, psnr=19.0)
    result = judge(plain, fast, timed("compiled", 7, 7.1, 6.9, compile_seconds=60))
    assert verdicts(result) == ["faster", "slower"]
    assert result["recommendation"]["use"] == {"attention": True, "compile": False}
    assert (result["runs"][1]["repaid_after"], result["runs"][0]["spread_seconds"]) == (3, pytest.approx(0.1))
    assert all(
        words in result["recommendation"]["text"] for words in ("saved 40%", "17% slower", "look at it")
    )
    assert "| Fast attention | 6 s | 0.1 s | 3 |" in as_markdown(result | {"notes": [], "device": "A card"})


def test_noise_is_seldom_taken_for_a_difference():
    chance = random.Random(1)

    def noisy(name):
        return timed(name, *(chance.gauss(1, 0.15) for _ in range(8)))

    found = [verdicts(judge(noisy("plain"), noisy("attention"), noisy("compiled")))[0] for _ in range(300)]
    assert 0.92 < found.count("within the noise") / 300 < 1


def test_two_samplers_of_different_cost_do_not_hide_a_gain():
    plain = timed("plain", 1, 1, 1, 4, 4, 4)
    assert (
        verdicts(judge(plain, timed("attention", 0.5, 0.5, 0.5, 3, 3, 3), timed("compiled")))[0] == "faster"
    )


def test_what_did_not_run_or_was_not_timed_is_never_recommended():
    result = judge(timed("plain", 9, 9), timed("attention", 1, 1, accelerated=False), timed("compiled", 0.1))
    assert verdicts(result) == ["did not run", "too few steps"]
    assert (
        result["recommendation"]["text"].endswith("no ground for advice.")
        and not result["recommendation"]["use"]
    )


def test_compile_alone_is_recommended_only_where_it_was_timed_alone():
    plain, compiled = timed("plain", 4, 4, 4), timed("compiled", 7, 7, 7)
    slow = judge(plain, timed("attention", 9, 9, 9), compiled)["recommendation"]
    assert (
        slow["use"] == {"attention": False, "compile": False}
        and 'against the run "Fast attention"' in slow["text"]
    )
    alone = judge(plain, timed("attention", 4, 4, 4, accelerated=False), timed("compiled", 3, 3, 3))[
        "recommendation"
    ]
    assert (
        alone["use"] == {"attention": False, "compile": True} and 'against the run "Plain"' in alone["text"]
    )


def test_a_gain_that_drift_or_other_load_could_explain_is_noise():
    unused, compiled = timed("attention", 3, 3, 3, accelerated=False), timed("compiled", 3.1, 3.1, 3.1)
    assert verdicts(judge(timed("plain", 4, 4, 4), unused, compiled))[1] == "within the noise"
    assert (
        verdicts(judge(timed("plain", 4, 4, 4, other_load=0.4), timed("attention", 3, 3, 3), compiled))[0]
        == "within the noise"
    )


def test_the_markdown_has_the_pages_warnings():
    wrong = {"id": "attention-wrong-result", "title": "It was wrong", "impact": "It was redone."}
    result = judge(
        timed("plain", 1, 1), timed("attention", 1, 1, findings=[wrong]), timed("compiled", accelerated=False)
    )
    text = as_markdown(result | {"notes": [], "device": "A card", "name": "mine"})
    assert (
        "- Fast attention: It was wrong" in text
        and "Compiled as well (not in use)" in text
        and "mine, A card" in text
    )
