import pytest

from support.building import MODULE, library
from support.flowing import PRINT, site
from support.training import BACKWARD, Training, costly, edit_line
from unstall.probe.format import Effect
from unstall.recording.model import Kind


def suspect(training, **facts):
    made_at = [([training.at("teacher").place], 30)]
    return {"tensors": 6, "elements": 900, "all_elements": 1000, "made_at": made_at, **facts}


def distilling():
    return Training(before="y = teacher(x)").run(backward=lambda step: 0.03)


@pytest.mark.parametrize(
    ("facts", "seconds", "advice"),
    [
        ({"time_share": 0.8, "gradient_passes_through": False}, 4.8, "no_grad"),
        ({"gradient_passes_through": False}, 5.4, "no_grad"),
        ({"gradient_passes_through": True}, 5.4, "requires_grad_(False)"),
    ],
)
def test_unused_gradients_go_by_measured_time_or_else_by_size(facts, seconds, advice):
    training = distilling()
    training.life.note("graph", training.at("loss.backward"), nodes=50, unused=suspect(training, **facts))
    finding = training.only("unused-gradients")
    assert (edit_line(finding), finding.seconds_lost) == ("y = teacher(x)", pytest.approx(seconds, rel=0.01))
    assert finding.basis == ("measured" if "time_share" in facts else "bound")
    assert advice in finding.remedy
    assert ("no_grad" in finding.remedy) != facts["gradient_passes_through"]


def test_gradients_that_a_later_optimizer_uses_are_not_waste():
    training = distilling()
    at = training.at("loss.backward")
    training.life.note("graph", at, nodes=50, unused=suspect(training, gradient_passes_through=False))
    training.life.note("graph", at, nodes=50)
    assert training.findings() == {}


def test_gradients_that_are_cleared_unused():
    training = distilling()
    at = training.at("loss.backward")
    training.life.note("graph", at, nodes=50)
    training.life.note("discarded_gradients", at, **suspect(training, time_share=0.5, gradient_passes_through=False))
    assert "Detach" in training.only("unused-gradients").remedy


@pytest.mark.parametrize(
    ("padding", "packed", "advice"),
    [
        ([0.8, 0.7], False, "own longest row"),
        ([0.7, 0.0], False, "similar length"),
        ([0.3, 0.0], False, None),
        ([0.8, 0.7], True, None),
    ],
)
def test_padding(padding, packed, advice):
    training = Training(top="ids = pad(ids, 512)").run(1000)
    calls = [training.call(padding=padding), training.call(packed=packed)]
    found = training.traced(calls=calls).findings()
    assert list(found) == (["padded-batches"] if advice else [])
    if advice:
        assert advice in found["padded-batches"].remedy
        assert edit_line(found["padded-batches"]) == "ids = pad(ids, 512)"


@pytest.mark.parametrize(
    ("rows_used", "forward_s", "fires"), [(64, 0.001, True), (30_000, 0.001, False), (64, 0.05, False)]
)
def test_a_dense_embedding_is_reported_unless_it_is_used_widely_or_as_the_output_layer(rows_used, forward_s, fires):
    training = Training(top="table = nn.Embedding(100_000, 20)")
    training.life.note("embedding", training.at("Embedding"), shape=[100_000, 20])
    updating = training.at("optimizer.step"), library("torch/optim/adam.py:adam")
    training.run(forward=lambda step: forward_s, after=lambda step: training.life.spend(0.02, *updating))
    found = training.traced(calls=[training.call(dense_table=[100_000, 20], elements=rows_used)]).findings()
    assert [edit_line(finding) for finding in found.values()] == (
        ["table = nn.Embedding(100_000, 20)"] if fires else []
    )


@pytest.mark.parametrize(
    ("loop", "microseconds", "seconds"),
    [
        (site(turns=64), 190, [2.4 + 4.0 * 0.8]),
        (site(turns=64, does=Effect.RECURRENT), 190, []),
        (site(turns=4), 190, []),
        (site(turns=64), 3000, []),
    ],
    ids=["samples", "a recurrence", "a few heads", "large operations"],
)
def test_a_loop_of_many_brief_and_independent_turns_is_reported(loop, microseconds, seconds):
    training = Training(between="for i in range(len(out)):\n    total = total + term(out[i])")
    training.run(between=lambda step: training.life.spend(0.012, training.at("term(")), backward=lambda step: 0.02)
    term = site("model(x)", "term(", to="criterion(", does=Effect.BUILDS_GRAPH, microseconds=microseconds)
    found = training.measured({"for i in": loop, "term(": term}).findings()
    assert [(rule, each.basis) for rule, each in found.items()] == [("per-sample-loop", "bound")] * len(seconds)
    assert [each.seconds_lost for each in found.values()] == pytest.approx(seconds)


@pytest.mark.parametrize(("microseconds", "rules"), [(310, ["per-sample-loop"]), (470, ["per-sample-loop"]), (900, [])])
def test_a_turn_through_many_layers_is_brief_by_its_number_of_calls(microseconds, rules):
    training = Training(between="for i in range(len(out)):\n    total = total + term(out[i])")
    training.run(between=lambda step: training.life.spend(0.03, training.at("term(")), backward=lambda step: 0.02)
    term = site("model(x)", "term(", to="criterion(", does=Effect.BUILDS_GRAPH, microseconds=microseconds)
    term[-1]["calls"] = 39  # the row's field, which the argument of that name hides
    assert list(training.measured({"for i in": site(turns=64), "term(": term}).findings()) == rules


@pytest.mark.parametrize(
    ("used", "does", "seconds"),
    [(0.05, 0, [3.8]), (0.5, 0, []), (None, 0, []), (0.05, Effect.CALLS_MODEL, [])],
    ids=["little", "half", "not measured", "a model's rows"],
)
def test_a_large_result_of_which_little_is_read(used, does, seconds):
    training = costly(0.02, "rays =", before="rays = cast(pose)\nx = rays[chosen]")
    facts = {"rays =": site(does=does, gives=640_000, used=used), "x = rays": site("rays =", to="model(x)")}
    found = [each for each in training.measured(facts).findings().values() if each.severity != "note"]
    assert [each.seconds_lost for each in found] == pytest.approx(seconds)
    for each in found:
        assert (each.rule, each.basis) == ("unused-result", "bound") and "5.00%" in each.evidence
        assert [place.text for place in each.where] == ["rays = cast(pose)", "x = rays[chosen]"]


@pytest.mark.parametrize(
    ("runs", "seconds", "advice"),
    [
        ({"repeats": 9}, 3.6, "Compute it once"),
        ({"repeats": 6}, 2.4, "for each input"),
        ({"repeats": 2}, None, None),
        ({"repeats": 0}, None, None),
        ({"repeats": 8, "varied": 1}, None, None),
        ({"repeats": 9, "does": Effect.CALLS_MODEL, "gives": 1}, None, None),
    ],
    ids=["always", "mostly", "by chance", "new inputs", "a random draw", "the score of an untrained model"],
)
@pytest.mark.parametrize("path", [["data.weigh"], ["data.weigh", "return"]], ids=["in the loop", "in a method"])
def test_only_the_same_result_from_the_same_inputs_is_invariant(runs, seconds, advice, path):
    training = costly(0.02, *path, top="def weigh(self):\n    return Counter(self.labels)", before="w = data.weigh()")
    facts = {"data.weigh": site(to="criterion(")}
    facts[" > ".join(path)] = site(to=path[0] if path[1:] else "criterion(", runs=10, compared=10, **runs)
    found = [each for each in training.measured(facts).findings().values() if each.severity != "note"]
    assert [(each.rule, round(each.seconds_lost, 1)) for each in found] == [("loop-invariant", seconds)] * bool(advice)
    assert all(advice in each.remedy and path[-1] in edit_line(each) for each in found)


@pytest.mark.parametrize(
    ("shares_forward", "between", "rules"),
    [(True, 0, ["repeated-backward"]), (False, 0, []), (True, Effect.READS_GRADIENT, [])],
)
def test_several_backward_passes_are_waste_only_through_one_graph_and_unread(shares_forward, between, rules):
    training = Training(between="other.backward(retain_graph=True)\nlook()")
    training.run(between=lambda step: training.life.backward(0.03, training.at("other."), BACKWARD))
    training.measured({"other.": site("model(x)", does=Effect.BACKWARD), "look": site(does=between)})
    if shares_forward:
        training.life.note("step_trace", complete=True, lines=[], calls=[])
    assert list(training.findings()) == rules


@pytest.mark.parametrize(("synced", "expected"), [(4, {"allreduce-every-microbatch": 6.0}), (1, {})])
def test_all_reduces_are_counted_against_updates(synced, expected):
    training = Training()
    at = training.at("loss.backward"), BACKWARD

    def accumulate(step):
        for _ in range(synced):
            with training.life.span(Kind.BACKWARD, 1):
                training.life.timed(Kind.RANK_WAIT, 0.01, *at, site=0)

    found = training.run(between=accumulate).findings()
    assert {rule: round(finding.seconds_lost, 1) for rule, finding in found.items()} == expected


@pytest.mark.parametrize(("matches", "fires"), [(100, True), (0, False), (7, False)])
def test_a_frozen_model_is_reported_when_its_rows_keep_coming_back(matches, fires):
    training = Training(before="x = encoder(x)")
    training.run(before=lambda step: training.life.spend(0.04, training.at("encoder"), MODULE))
    call = training.call(path=[training.at("encoder").place], module="Encoder", row_pairs=12_800, row_matches=matches)
    found = training.traced(calls=[call]).findings()
    assert {rule: round(f.seconds_lost, 2) for rule, f in found.items()} == (
        {"frozen-recomputed": 7.84} if fires else {}
    )


@pytest.mark.parametrize(("ignored", "expected"), [(0.9, {"ignored-logits": 7.2}), (0.2, {})])
def test_scores_for_ignored_positions(ignored, expected):
    training = Training().run(forward=lambda step: 0.015, backward=lambda step: 0.025)
    loss = {"ignored": ignored, "classes": 30_000, "scored_at": [training.at("model(x)").place], "path": []}
    training.life.note("step_trace", complete=True, lines=[], calls=[], losses=[loss])
    assert {rule: round(finding.seconds_lost, 1) for rule, finding in training.findings().items()} == expected


@pytest.mark.parametrize(
    ("line", "below", "seconds", "expected"),
    [
        ("model(x)", "torch/nn/parallel/distributed.py:DDP._sync_buffers", 0.02, ["buffer-broadcast"]),
        ("model(x)", "torch/nn/parallel/distributed.py:DDP._sync_buffers", 0.002, []),
        ("loss.backward", "torch/autograd/__init__.py:backward", 0.04, ["gradient-exchange"]),
        ("loss.backward", "torch/autograd/__init__.py:backward", 0.01, []),
    ],
)
def test_ddps_own_transfers_are_reported_only_when_they_dominate(line, below, seconds, expected):
    training = Training()
    waiting = training.at(line), library(below)
    training.run(between=lambda step: training.life.timed(Kind.RANK_WAIT, seconds, *waiting, site=0))
    assert list(training.findings()) == expected


@pytest.mark.parametrize(
    ("same_inputs", "reader", "rules"),
    [(True, "print", ["repeated-forward"]), (False, "print", ["frequent-evaluation"]), (True, "criterion(", [])],
)
def test_a_second_forward_pass_is_waste_only_if_the_loss_does_not_use_it(same_inputs, reader, rules):
    training = costly(0.01, "again", MODULE, between="guess = again(x)", after="print(guess)")
    twin = {"same_as": [training.at("model(x)").place]} if same_inputs else {}
    facts = {"again": site(to=reader, does=Effect.CALLS_MODEL), "print": site(calls=PRINT)}
    found = training.measured(facts, calls=[training.call(path=[training.at("again").place], **twin)]).findings()
    assert list(found) == rules
    assert all(edit_line(each) == "guess = again(x)" and 1.9 <= each.seconds_lost <= 2.0 for each in found.values())


@pytest.mark.parametrize(
    ("uses", "cached", "seconds"), [(20, False, [4.0 * (1 + 1 / 4.6) * 0.95]), (1, False, []), (20, True, [])]
)
def test_a_parametrized_weight_that_is_computed_at_each_use(uses, cached, seconds):
    training = Training()
    functions = ["get_parametrized", *["get_cached_parametrization"] * cached]
    inside = [library(f"torch/nn/utils/parametrize.py:{function}") for function in functions]
    training.run(before=lambda step: training.life.spend(0.02, training.at("model(x)"), MODULE, *inside))
    found = training.traced(calls=[training.call(uses=uses)]).findings()
    assert [finding.seconds_lost for finding in found.values()] == pytest.approx(seconds, rel=0.01)
