"""The pages in headless Chromium."""

import dataclasses
import shutil
from contextlib import contextmanager

import msgspec
import pytest

from support import showing
from support.running import Project
from unstall.diagnosis.diagnose import diagnose
from unstall.render.html import framed, proof_page, report_page

sync_api = pytest.importorskip("playwright.sync_api", reason="needs playwright")
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")

PATIENCE_MS = 300_000
COMMENT = showing.MARKUP.replace("\x1b", "")
TWO_RANKS = f"""
    import time, torch, torch.distributed as dist, torch.multiprocessing as mp

    def train(rank):
        dist.init_process_group("gloo", init_method="file://" + STORE, rank=rank, world_size=2)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
        for step in range(20):
            model(torch.ones(4, 8)).sum().backward()
            if rank == 1:
                time.sleep(0.1)  # {COMMENT}
        del model  # freed after the group, it may deadlock with Gloo's thread over the GIL (torch 2.13)
        dist.destroy_process_group()

    STORE = __file__ + ".store"
    torch.optim.SGD([torch.ones(1)])  # imports what both ranks need, once
    mp.start_processes(train, nprocs=2, start_method="fork")
"""
PROFILED = """
    import time, torch

    class Slow(torch.utils.data.Dataset):
        def __len__(self):
            return 6

        def __getitem__(self, index):
            time.sleep(0.2)
            return torch.ones(8)

    model = torch.nn.Linear(8, 1)
    with torch.profiler.profile(with_stack=True) as profiler:
        for batch in torch.utils.data.DataLoader(Slow()):
            model(batch).sum().backward()
    profiler.export_chrome_trace("trace.json")
"""


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_api.sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=CHROMIUM, args=quiet, timeout=PATIENCE_MS)
        yield launched
        launched.close()


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a page, and afterwards checks that it asked for nothing, complained of nothing and ran no user's text."""

    @contextmanager
    def open_page(content, width=1180, in_frame=False, **options):
        file = tmp_path / "page.html"
        file.write_bytes(content)
        page = browser.new_page(viewport={"width": width, "height": 700}, offline=True, **options)
        page.set_default_timeout(PATIENCE_MS)
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: message.type in ("error", "warning") and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(file.as_uri())
        frame = page.frames[1] if in_frame else page.main_frame
        frame.wait_for_selector("html[data-drawn]", state="attached")
        yield page
        assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [file.as_uri()]
        assert errors == []
        assert frame.evaluate("window.acted") is None
        assert frame.locator("body img").count() == 0
        assert frame.locator("body script").count() == 1
        assert frame.locator(".plot:not(:has(svg))").count() == 0
        assert frame.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.close()

    return open_page


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The pages of a real job of two ranks, and of a real trace from torch.profiler."""
    pytest.importorskip("torch")
    project = Project(tmp_path_factory.mktemp("two-ranks"))
    project.write(TWO_RANKS)
    project.record("python", "train.py", COMMENT, flags=["--html", "ranks.html"])
    project.write(PROFILED, "profiled.py")
    assert project.bare("python", "profiled.py").returncode == 0
    done = project.unstall("report", "trace.json", "--html", "trace.html")
    assert done.returncode == 0, done.stderr
    return project.folder


def follow_to_evidence(page, title=""):
    """By keyboard: from the top of the page to a finding, and on to its chart. Gives the finding."""
    page.locator(".causes a", has_text=title).first.press("Enter")
    finding = page.locator("article:focus")
    assert abs(finding.bounding_box()["y"]) < 700
    page.keyboard.press("Tab")
    assert finding.page.locator("[id^=evidence] .plot:focus .bars path").count() > 0
    return page.locator("article:focus-within")


def test_a_drifting_run_leads_from_its_verdict_to_a_rising_chart(opened):
    with opened(report_page(diagnose(showing.drifting(comment=COMMENT)))) as page:
        assert "can be won back" in page.inner_text("h1")
        finding = follow_to_evidence(page)
        assert f"summarise(history)  # {COMMENT}" in finding.locator(".named").first.inner_text()
        readings = []
        for key in ("PageDown", "End"):
            page.keyboard.press(key)
            readings.append(finding.locator(".tip").inner_text())
        early, late = (float(text.split("this cause: ")[1].split()[0]) for text in readings)
        assert "step 120" in readings[1]
        assert early < 30 and late == pytest.approx(236, rel=0.02)


def test_dragging_over_a_chart_zooms_in_and_a_double_click_goes_back(opened):
    with opened(report_page(diagnose(showing.drifting()))) as page:
        plot = page.locator("#steps .plot").first
        plot.scroll_into_view_if_needed()
        box = plot.bounding_box()

        def steps_shown():
            return [int(label) for label in plot.locator(".axes text").all_text_contents() if label.isdigit()]

        whole = steps_shown()
        page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 100)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.75 * box["width"], box["y"] + 100)
        page.mouse.up()
        assert 50 < min(steps_shown()) < max(steps_shown()) < 95
        plot.dblclick()
        assert steps_shown() == whole and whole[-1] == 120


def test_a_real_job_of_two_ranks_shows_both_and_keeps_markup_as_text(opened, recorded):
    with opened((recorded / "ranks.html").read_bytes()) as page:
        assert "</script><script>window.acted=1</script>" in page.inner_text(".command")
        # Which findings a real run has depends on the machine's load. Its lines do not.
        assert COMMENT in page.locator("#code .flame").text_content()
        page.locator("nav a", has_text="Ranks").click()
        assert page.locator("#ranks:focus figcaption b").all_inner_texts() == ["Rank 0", "Rank 1"]


def test_a_real_trace_has_no_panel_for_what_it_lacks(opened, recorded):
    with opened((recorded / "trace.html").read_bytes()) as page:
        panels = [name for name in page.locator("nav a").all_inner_texts() if name != "Findings"]
        assert panels == ["Ledger", "Steps", "Speed", "Code"]
        assert page.locator("#steps .bars path").count() > 0


def test_many_ranks_fit_a_narrow_dark_screen(opened):
    run = showing.straggling()
    run.processes[5].host = COMMENT
    with opened(report_page(diagnose(run)), width=360, color_scheme="dark") as page:
        follow_to_evidence(page, "Rank 5").get_by_role("link", name="See the ranks").press("Enter")
        plot = page.locator("#ranks:focus .plot").first
        plot.press("PageDown")
        assert page.locator("#ranks .tip span").nth(1).inner_text().startswith("rank 5:")
        colours = """[getComputedStyle(document.body).backgroundColor,
                      getComputedStyle(document.querySelector('.axes text')).fill]"""
        assert page.evaluate(colours) == ["rgb(14, 17, 22)", "rgb(152, 163, 179)"]
        page.press("#theme", "Enter")
        page.wait_for_selector("html[data-theme=light]", state="attached")
        assert page.evaluate(colours) == ["rgb(245, 246, 248)", "rgb(91, 101, 116)"]


def test_in_a_notebooks_frame_links_stay_inside_and_the_flame_view_zooms_by_keyboard(opened):
    host = "<!doctype html><link rel=icon href=data:,>" + framed(report_page(diagnose(showing.drifting())).decode())
    with opened(host.encode(), in_frame=True) as page:
        frame = page.frames[1]
        frame.get_by_role("link", name="Code").press("Enter")
        assert frame.url == "about:srcdoc"
        for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowRight", "Enter"):
            page.keyboard.press(key)
        assert frame.inner_text("#flame-about").startswith("loss.backward() train.py:6: 4.8 s")
        whole = frame.locator(".flame").bounding_box()["width"]
        assert frame.locator(".flame :focus").bounding_box()["width"] == pytest.approx(whole)
        page.keyboard.press("Escape")
        assert frame.locator(".flame :focus").bounding_box()["width"] < whole / 3


def test_a_patch_and_its_proof_stand_with_their_finding(opened):
    diagnosis = diagnose(showing.drifting())
    with opened(proof_page(showing.proof_of(diagnosis, COMMENT), diagnosis), width=360) as page:
        page.locator(".causes a").first.click()
        patch = page.locator("#finding-1 .patch:focus")
        assert "2.3x faster" in patch.inner_text()
        assert patch.locator(".added code").inner_text().strip() == COMMENT
        assert "crashed" in page.inner_text("#proof")


def test_the_layer_tree_folds_by_keyboard_and_fits_a_narrow_screen(opened):
    diagnosis = diagnose(showing.healthy())
    report = msgspec.structs.replace(diagnosis.report, **showing.insides_full_of(COMMENT))
    with opened(report_page(dataclasses.replace(diagnosis, report=report)), width=360) as page:
        head = page.locator("#model .layers details .layer:not(summary)")
        assert head.is_visible() and COMMENT in head.inner_text()
        page.locator("#model summary.layer").press("Enter")
        assert not head.is_visible()
