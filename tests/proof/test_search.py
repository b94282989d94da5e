"""The whole course of `fix` and `tune`, with made-up trials on a fake clock."""

import json

import pytest
from click.testing import CliRunner

from support.made_up import MadeUp, candidate
from unstall.cli.fix import command
from unstall.proof import fixing
from unstall.proof.patches import Patch
from unstall.proof.report import Fix, Proof
from unstall.render.html import proof_page
from unstall.render.proof_words import conclusion, how_to_start, method, projection, table
from unstall.source import Candidate


@pytest.fixture
def search(monkeypatch):
    def run(*causes, job=None, **options):
        job = job or MadeUp()
        return job, job.search(monkeypatch, causes, **options)

    return run


def chosen(fixes):
    return {name for name, each in fixes.items() if each.selected}


def test_a_clear_gain_takes_one_full_pair_and_one_short(search):
    job, _ = search([candidate("a", 3)])
    assert job.order == [("original", None), ("a", None), ("original", None), ("original", 48), ("a", 48)]
    assert job.proof.fixes[0].speedup == pytest.approx(15 / 7, rel=0.03)
    assert conclusion(job.proof).endswith("losses, weights, output and files identical.")
    assert job.proof.deterministic and "projected" in method(job.proof)


@pytest.mark.parametrize(("name", "gain"), [("late", 15 / 10.5), ("early", 15 / 12.75)])
def test_a_gain_that_short_trials_would_misjudge_is_not_misjudged(search, name, gain):
    _, fixes = search([candidate(name, 4)])
    assert fixes[name].verdict == "proven" and fixes[name].speedup == pytest.approx(gain, rel=0.06)


def test_minor_findings_cost_one_run_and_none_with_a_recording(search):
    job, _ = search([candidate("a", 2)], severity="minor")
    assert (job.proof.fixes, job.names, len(job.proof.untried)) == ([], ["original"], 1)
    assert search([candidate("a", 2)], severity="minor", recorded=True)[0].names == []


def test_a_recording_spares_a_full_run(search):
    job, fixes = search([candidate("a", 3)], recorded=True)
    assert fixes["a"].selected and job.order.count(("original", None)) == 1


def test_measurement_picks_among_candidates(search):
    job, fixes = search([candidate("a", 1.3), candidate("b", 2), candidate("crashes", 9)])
    assert [each.verdict for each in fixes.values()] == ["inconclusive", "proven", "rejected"]
    assert "KeyError: 7" in fixes["crashes"].reason
    assert job.names.count("a") == job.names.count("crashes") == 1


def test_the_next_best_gets_its_turn_when_the_best_fails_a_full_trial(search):
    _, fixes = search([candidate("fails-at-the-end", 3), candidate("b", 2)])
    assert (fixes["fails-at-the-end"].verdict, chosen(fixes)) == ("rejected", {"b"})


@pytest.mark.parametrize(
    ("allowed", "gain", "winner"), [(False, 3, "keeps"), (True, 3, "changes"), (True, 2.1, "keeps")]
)
def test_changed_results_need_permission_and_a_clear_lead(search, allowed, gain, winner):
    assert chosen(search([candidate("changes", gain), candidate("keeps", 2)], allow_changed=allowed)[1]) == {winner}


def test_what_is_given_up_counts_as_changed(search):
    tried = search([candidate("a", 2, gives_up="fewer plots")])[1]["a"]
    assert (tried.verdict, tried.results, tried.selected) == ("proven", "changed", False)


def test_an_exact_patch_that_changes_results_is_rejected_even_with_permission(search):
    assert search([candidate("changes", 2, exact=True)], allow_changed=True)[1]["changes"].verdict == "rejected"


@pytest.mark.parametrize("beside", [None, [candidate("changes-too", 1.5)]])
@pytest.mark.parametrize(
    ("name", "verdict", "words"),
    [
        ("thins", "proven", "2 lines like"),
        ("shifts", "proven", "losses differ"),  # only through the random numbers that the work drew
        ("changes", "rejected", "not shown to keep the weights"),
        ("stale", "rejected", "has 0.9 instead of 0.7"),
    ],
)
def test_work_may_be_left_out_only_if_no_result_depends_on_it(search, name, verdict, words, beside):
    skipping = candidate(name, 2, skips=True, gives_up="fewer evaluations")
    tried = search([skipping], speedups=beside, allow_changed=True)[1][name]
    assert (tried.verdict, tried.results, tried.selected) == (verdict, "changed", verdict == "proven")
    assert words in tried.results_detail


@pytest.mark.parametrize(
    ("strays", "verdict", "results"),
    [
        ({"a": 1.01}, "rejected", "changed"),
        ({"a": 1 + 1e-6}, "proven", "close"),
        ({"a": 1.01, "original": 0.99}, "proven", "close"),
    ],
)
def test_a_patch_is_blamed_for_varying_only_if_the_original_repeats(search, strays, verdict, results):
    tried = search([candidate("a", 2, exact=True)], job=MadeUp(strays=strays))[1]["a"]
    assert (tried.verdict, tried.results) == (verdict, results)


def test_winners_are_proven_together(search):
    job, fixes = search([candidate("a", 1.5)], [candidate("b", 2)])
    assert job.proof.together.speedup == pytest.approx(15 / 7, rel=0.04) and job.proof.together.interval
    assert [(each.selected, each.verdict, each.results) for each in fixes.values()] == [
        (True, "proven", "identical")
    ] * 2
    assert job.proof.elapsed_s < 80


def test_winners_that_hinder_each_other_leave_the_best(search):
    assert chosen(search([candidate("a", 1.5)], [candidate("b", 2)], job=MadeUp(together=2.2))[1]) == {"b"}


def test_tune_keeps_what_gains_and_drops_losers_after_one_trial(search):
    speedups = [candidate("slower", 0.5), candidate("crawls", 0.05), candidate("a", 1.6), candidate("changes", 1.7)]
    job, fixes = search([candidate("b", 1.4)], speedups=speedups, allow_changed=True)
    assert chosen(fixes) == {"a", "b", "changes"} and job.proof.together.within_seeds
    assert job.names.count("slower") == job.names.count("crawls") == 1
    assert "was ended" in fixes["crawls"].reason and fixes["slower"].verdict == "no-gain"
    assert [fixes[name].results for name in ("a", "changes")] == ["close", "changed"]
    rows = table(job.proof)
    assert rows[0] == ("The original", "", "1.0 GB", "", "") and rows[1][::3] == ("changes", "changed")
    assert b"What was tried" in proof_page(job.proof)


def test_a_curve_outside_the_spread_over_seeds_is_rejected_and_the_rest_is_kept(search):
    job, fixes = search(speedups=[candidate("leaks", 2), candidate("a", 1.5)], allow_changed=True)
    assert (fixes["leaks"].verdict, chosen(fixes), job.proof.together) == ("rejected", {"a"}, None)
    assert "outside the spread" in fixes["leaks"].reason


def test_the_budget_is_not_blamed_while_there_is_time(search):
    speedups = [candidate("a", 2), *(candidate(f"small-{number}", 1.05) for number in range(6))]
    for seed in range(10):
        _, fixes = search(speedups=speedups, job=MadeUp(noise=0.05, seed=seed), budget_s=3000)
        assert not [each.summary for each in fixes.values() if "budget" in each.reason]


def test_one_disturbed_trial_does_not_lose_a_gain(search):
    speedups = [candidate("a", 1.7), candidate("b", 1.3)]
    assert chosen(search(speedups=speedups, job=MadeUp(disturbed=("a",)))[1]) == {"a", "b"}


def test_second_trials_of_losers_leave_time_to_prove_a_small_gain(search):
    losers = [candidate(f"null-{number}", 1.0) for number in range(6)]
    jobs = [MadeUp(noise=0.05, startup_s=6.0, seed=seed) for seed in range(20)]
    assert sum("small" in chosen(search(speedups=[candidate("small", 1.3), *losers], job=job)[1]) for job in jobs) >= 16


def test_a_gain_that_is_paid_back_after_the_short_trials_end_is_not_proven(search):
    assert not chosen(search([candidate("borrows", 1)], job=MadeUp(noise=0.001))[1])


def test_an_exact_patch_is_held_to_its_word_also_beside_one_that_changes_the_results(search):
    _, fixes = search([candidate("drifts", 2, exact=True)], speedups=[candidate("changes", 1.5)], allow_changed=True)
    assert (fixes["drifts"].verdict, chosen(fixes)) == ("rejected", {"changes"})


@pytest.mark.parametrize("together", [1.0, 2.0])
def test_a_patch_that_turns_out_to_need_permission_leaves_the_way_to_the_next(search, together):
    _, fixes = search([candidate("drifts", 2)], [candidate("a", 1.5)], job=MadeUp(together=together))
    assert chosen(fixes) == {"a"} and "--allow changed" in fixes["drifts"].reason


def test_another_order_of_batches_must_lead_clearly(search):
    speedups = [candidate("changes-order", 2.3, gives_up="another order"), candidate("changes", 2)]
    assert chosen(search(speedups=speedups, job=MadeUp(together=2.1), allow_changed=True)[1]) == {"changes"}


def test_a_larger_batch_and_a_change_without_an_edit_are_measured_and_never_applied(search):
    by_hand = Candidate("imposed", imposed={"imposed": "2"}, by_hand="Pass fused=True.")
    _, fixes = search(speedups=[candidate("batch", 0.8, batch_factor=2), by_hand], allow_changed=True)
    assert not chosen(fixes)
    assert fixes["batch"].speedup == pytest.approx(15 / 10.5, rel=0.04) and fixes["batch"].results == "changed"
    assert fixes["imposed"].speedup == pytest.approx(15 / 9, rel=0.04) and fixes["imposed"].by_hand


@pytest.mark.parametrize(("passes", "is_chosen"), [(1500, False), (100_000, True)])
def test_compiling_is_charged_its_first_launch(search, passes, is_chosen):
    job = MadeUp(passes=passes, cold=("compile",))
    tried = search(speedups=[candidate("compile", 1.5, compiles=True)], job=job)[1]["compile"]
    assert tried.selected == is_chosen and tried.pays_from == pytest.approx(40 / 0.02, rel=0.1)


def test_a_short_loop_is_not_compiled(search):
    job, _ = search(speedups=[candidate("compile", 9, compiles=True)])
    assert job.names == ["original"] and "too little to pay" in job.proof.not_tried["compile"]


@pytest.mark.parametrize("budget", [30, 45, 60, 120])
@pytest.mark.parametrize("passes", [200, 10**5])
def test_the_budget_is_kept_and_the_best_so_far_is_named(search, budget, passes):
    speedups = [candidate(f"gains-{number}", 1.1 + number / 10) for number in range(12)]
    job, fixes = search(speedups=speedups, job=MadeUp(passes=passes, noise=0.08), budget_s=budget)
    assert job.proof.elapsed_s <= 1.1 * budget
    assert chosen(fixes) or "The best so far" in conclusion(job.proof)


def test_a_search_over_fifteen_useless_candidates_rarely_proves_one(search):
    nulls = [candidate(f"null-{number}", 1) for number in range(15)]
    proven = [chosen(search(speedups=nulls, job=MadeUp(noise=0.1, seed=seed))[1]) for seed in range(60)]
    assert sum(map(bool, proven)) <= 2


def test_a_run_that_filled_a_cache_is_not_timed(search):
    tried = search([candidate("a", 2)], job=MadeUp(cold=("original", "a")), budget_s=600)[1]["a"]
    assert max(tried.original_s) < 16 and max(tried.patched_s) < 10


def test_a_long_job_gets_a_projection_in_hours(search):
    job, fixes = search([candidate("a", 2)], job=MadeUp(passes=600_000, noise=0.001))
    assert projection(job.proof).endswith("600,000 backward passes: 10.0 h as it is, 5.0 h patched.")
    assert fixes["a"].results == "close" and job.proof.elapsed_s < 100


def test_a_job_of_unknown_length_is_judged_as_far_as_it_ran(search):
    job, fixes = search([candidate("a", 2)], job=MadeUp(passes=600_000, noise=0.001, length_is_known=False))
    assert fixes["a"].projected_speedup == pytest.approx(2, rel=0.01) and fixes["a"].speedup < 1.9
    assert "each hour of it would take 30 min" in projection(job.proof)


def test_a_flag_is_handed_over_as_a_command(search):
    fixes = search(speedups=[Candidate("a", environment={"a": "2"}, flags={"--workers": "2"})])[1]
    assert how_to_start(fixes["a"])[-1] == "Start it with: job --workers 2"


@pytest.mark.parametrize("apply", [False, True])
def test_the_command_changes_files_only_with_apply(tmp_path, monkeypatch, apply):
    monkeypatch.chdir(tmp_path)
    script = tmp_path.resolve() / "train.py"
    script.write_text("slow()\n")
    winner = Fix(rule="r", summary="Hurry", verdict="proven", speedup=2.0, selected=True, diff="+fast()\n")
    outcome = fixing.Outcome(Proof(fixes=[winner]), None, Patch({script: (b"slow()\n", b"fast()\n")}))
    monkeypatch.setattr(fixing, "fix", lambda *_: outcome)
    done = CliRunner().invoke(command, ["--uncontained", "--json", "proof.json", *["--apply"] * apply, "--", "job"])
    proof = json.loads((tmp_path / "proof.json").read_text())
    assert (script.read_text() == "fast()\n", proof["fixes"][0]["applied"]) == (apply, apply)
    assert ("unstall fix --undo" if apply else f"git apply {proof['patch_file']}") in done.output
    if apply:
        CliRunner().invoke(command, ["--undo"])
        assert script.read_text() == "slow()\n"
