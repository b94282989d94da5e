"""The standard speed-ups, on recordings of small real programs. The patched programs are run."""

import json
import os

import msgspec
import pytest

from support.running import Project
from unstall.analysis.job import Job
from unstall.recording.computing import Computing
from unstall.recording.events import Device
from unstall.remedies.edits import precision
from unstall.remedies.speedups import _recorded, all_speedups, autocast, threads, workers
from unstall.source import Codebase
from unstall.source.combining import changed_command, changed_files

# The sleeps make sure that samples fall in each part, on a machine of any speed.
PLAIN = """
    import argparse
    import time

    import torch
    from torch import nn
    from torch.utils.checkpoint import checkpoint
    from torch.utils.data import DataLoader, TensorDataset

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.head = nn.Conv1d(1, 1, 1), nn.Linear(8, 2)

        def body(self, x):
            if not torch.compiler.is_compiling():
                time.sleep(0.04)
            return self.head(self.conv(x[:, None])[:, 0]).relu()

        def forward(self, x):
            return checkpoint(self.body, x, use_reentrant=False)

    def build(model, name):
        return getattr(torch.optim, name)(model.parameters(), lr=0.01)

    def epoch(net, loader, optimizer):
        for x, y in loader:
            out = net(x)
            loss = nn.functional.cross_entropy(out, y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return out.detach().numpy()

    parser = argparse.ArgumentParser()
    parser.add_argument("--optimizer", default="AdamW")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--workers", type=int, default=0)
    args = parser.parse_args()
    data = TensorDataset(torch.randn(32, 8), torch.randint(2, (32,)))
    loader = DataLoader(data, args.batch, num_workers=args.workers)
    model = Net()
    optimizer = build(model, args.optimizer)
    for _ in range(3):
        epoch(model, loader, optimizer)
    print(optimizer.defaults.get("fused"), model._compiled_call_impl is not None, len(loader), loader.num_workers)
"""
FRAMEWORKS = {
    "lightning": """
        import time

        import lightning as L
        import torch

        class Slow(torch.nn.Linear):
            def forward(self, x):
                if not torch.compiler.is_compiling():
                    time.sleep(0.05)
                return super().forward(x)

        class Task(L.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = Slow(4, 1)

            def training_step(self, batch):
                return self.net(batch).square().mean()

            def configure_optimizers(self):
                return torch.optim.Adam(self.parameters())

        task = Task()
        trainer = L.Trainer(max_epochs=1, logger=False, enable_checkpointing=False)
        trainer.fit(task, torch.utils.data.DataLoader(torch.randn(32, 4), batch_size=4))
    """,
    "transformers": """
        import torch
        from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

        config = BertConfig(vocab_size=9, hidden_size=64, num_hidden_layers=4, num_attention_heads=1)
        args = TrainingArguments("out", max_steps=12, optim="adamw_torch", gradient_checkpointing=True, report_to=[])
        rows = [{"input_ids": torch.randint(9, (64,)), "label": 1}] * 128
        Trainer(BertForSequenceClassification(config), args, train_dataset=rows).train()
    """,
}
EXPECTED = {
    "lightning": ["task.net.compile()\ntrainer.fit", 'precision="bf16-mixed"', "fused=True", "batch_size=8"],
    "transformers": ["adamw_torch_fused", "checkpointing=False", "bf16=True", "torch_compile=True", "batch_size=16"],
}
NO_COMPILER = {"TORCHDYNAMO_DISABLE": "1"}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("plain").resolve())
    project.write(PLAIN)
    return project, project.record().job


@pytest.fixture
def any_share(monkeypatch):
    """Every part counts as large enough, on a machine with four cores and bfloat16."""
    for name in all_speedups():
        monkeypatch.setattr(
            f"unstall.remedies.speedups.{name.replace('-', '_')}.too_small", lambda *_: "", raising=False
        )
    monkeypatch.setattr(autocast, "computing", lambda job: [Computing()])
    for module in (workers, threads):
        monkeypatch.setattr(module, "cores", lambda job: 4)


def offers(job):
    code = Codebase(job.sources.statements, command=job.run.command)
    return {name: offer(job, code) for name, offer in all_speedups().items()}


def patched(job, folder):
    """The text and the command with every speed-up, written to another folder."""
    candidates = [offer.candidates[0] for offer in offers(job).values() if offer.candidates]
    assert [candidate.summary for candidate in candidates if candidate.imposed] == []
    ((_, after),) = changed_files(candidates).values()
    (folder / "train.py").write_bytes(after)
    return after.decode(), changed_command(candidates, job.run.command)


def on_gpu(job, monkeypatch, capability=(8, 0), steady=True):
    """The same recording, as if its weights had been on a GPU."""
    process, real = job.lead.process, type(job.lead.process).events
    steps = [
        msgspec.structs.replace(step, devices=("cuda",), shapes=step.shapes + n * (not steady))
        for n, step in enumerate(process.events(Computing))
    ]
    swapped = {Computing: steps, Device: [Device(capability=capability)]}
    monkeypatch.setattr(type(process), "events", lambda self, kind: swapped.get(kind) or real(self, kind))
    return Job(job.run)


def test_all_combine_in_a_plain_loop(plain, project, any_share):
    text, command = patched(plain[1], project.folder)
    assert command[2:] == ["--batch", "8", "--workers", "4"]
    for line in ("model.compile()\nfor _", "out = out.float()", "return self.body(x)", "=args.workers > 0"):
        assert line in text
    assert project.bare(*command, env=NO_COMPILER).stdout == "True True 4 4\n"
    assert project.bare(*command, "--optimizer=RMSprop", "--workers=0", env=NO_COMPILER).stdout == "None True 4 0\n"


@pytest.mark.parametrize(("capability", "wanted"), [((8, 0), 'precision("high")'), ((7, 0), "scaler.step(optimizer)")])
def test_edits_for_a_gpu_still_run_without_one(plain, project, any_share, monkeypatch, capability, wanted):
    text, command = patched(on_gpu(plain[1], monkeypatch, capability), project.folder)
    assert wanted in text
    assert "cudnn.benchmark = True" in text
    assert "pin_memory=True" in text
    assert project.bare(*command, env=NO_COMPILER).stdout == "True True 4 4\n"


@pytest.mark.parametrize(("making_s", "is_offered"), [(0.0, True), (0.05, False)])
def test_workers_go_if_handing_a_batch_over_costs_more_than_making_it(project, making_s, is_offered):
    project.write(f"""
        import time, torch

        class Batch:
            def __reduce__(self):
                return arrive, ()

        def arrive():
            time.sleep({0.02 * is_offered})
            return Batch()

        def collate(rows):
            time.sleep({making_s})
            return Batch()

        weight = torch.ones(1, requires_grad=True)
        loader = torch.utils.data.DataLoader(range(30), collate_fn=collate, num_workers=2, persistent_workers=True)
        for batch in loader:
            time.sleep({2 * making_s})
            weight.sum().backward()
        print(loader.num_workers)
    """)
    job = project.record().job
    found = [each for each in offers(job)["workers"].candidates if "without workers" in each.summary]
    assert bool(found) == is_offered
    for path, (_, after) in changed_files(found).items():
        path.write_bytes(after)
    assert project.bare().stdout == ("0\n" if is_offered else "2\n")


def test_reasons_are_measured(plain, monkeypatch):
    job = plain[1]
    assert not offers(job)["tf32"].candidates
    assert _recorded.too_small(job, "it", _recorded.loop_costs(job).seconds / 100) == "it takes 1% of a step"
    assert "shapes change" in offers(on_gpu(job, monkeypatch, steady=False))["cudnn-autotuning"].why_not


def test_imposed_from_outside(project, tmp_path):
    project.write(
        PLAIN + "    print(torch.get_num_threads(), torch.backends.cudnn.benchmark, model(data[:1][0]).dtype)\n"
    )
    script = project.folder / "train.py"
    script.write_text(
        script.read_text().replace(
            "        return self.head",
            "        print(x.shape[0], torch.is_autocast_enabled('cpu'))\n        return self.head",
        )
    )
    settings = {"optimizer": "AdamW:fused", "loader": "num_workers=1", "batch_size": "4:16", "threads": "2"}
    settings |= {"autocast": "bfloat16", "compile": "1", "no_checkpointing": "1", "cudnn_benchmark": "1", "tf32": "1"}
    os.mkdir(tmp_path / "trial")
    env = {"UNSTALL_TRIAL": str(tmp_path / "trial"), "UNSTALL_TRIAL_IMPOSE": json.dumps(settings), **NO_COMPILER}
    lines = project.record(env=env).done.stdout.splitlines()
    assert lines == [*["16 True"] * 6, "True True 2 1", "1 True", "2 True torch.float32"]


@pytest.mark.parametrize(
    ("forward", "later", "is_edited"),
    [
        ("out = net(x)", "right += (out.argmax(1) == y).sum().item()", True),
        ("out, state = net(x)", "total += out.mean().item()", True),
        ("out, state = net(x)", "plot(state)", False),
        ("out, state = net(x)", "mean = state.mean(); mean.numpy()", False),
        ("out = net(x); show(out.detach().numpy())", "pass", False),
    ],
)
def test_no_16_bit_result_gets_away(shop, forward, later, is_edited):
    code = shop.write(f"for x, y in data:\n    {forward}\n    loss = score(out, y)\n    loss.backward()\n    {later}\n")
    edits = precision.autocast(code, [[shop.at("backward")]], [[shop.at("net(")]], "cpu", "bfloat16")
    assert bool(edits) == is_edited


@pytest.mark.frameworks
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_framework_gets_its_own_settings(project, any_share, framework):
    pytest.importorskip(framework)
    project.write(FRAMEWORKS[framework])
    text, command = patched(project.record().job, project.folder)
    assert [each for each in EXPECTED[framework] if each not in text] == [], text
    done = project.bare(*command, env=NO_COMPILER)
    assert done.returncode == 0, done.stderr
