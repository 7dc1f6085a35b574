"""`report.html`: what the file holds, and what a real browser makes of it."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from html import escape
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier

from fedgraph.results.assignment import Assignment
from fedgraph.results.report.layout import lay_out
from fedgraph.results.report.page import write_report
from fedgraph.results.result import Result, Summary
from tests.helpers import QUICK, ROOT, command, summary_of

MARKUP = "</script><!--<i id=odd>&lt;%{x}$a$"


def blobs(nodes, count, seed=0):
    rng = np.random.default_rng(seed)
    groups = np.arange(nodes) % count
    return (3 * rng.normal(size=(count, 16)))[groups] + rng.normal(size=(nodes, 16)), groups


def made_up(nodes=120, count=4, sites=2, labels=3, text=""):
    """An outcome with every part. Ids are 10, 12, ...; `text` starts all that a user wrote."""
    ids, (points, groups) = [10 + 2 * k for k in range(count)], blobs(nodes, count)
    sizes = np.bincount(groups).tolist()

    def assignment(site, rows):
        return Assignment(
            f"{text}site{site}",
            [f"{text}node{row}" for row in rows],
            torch.tensor(ids)[groups[rows]],
            torch.full((len(rows),), 0.9),
            torch.tensor(points[rows]),
            stability=torch.full((len(rows),), 0.75),
            novelty=torch.tensor(rows / nodes),
            captions=[f"{text}paper about topic{group}" for group in groups[rows]],
        )

    def table(name, count):
        parts = np.array_split(groups, count)
        counts = (np.bincount(own, minlength=len(ids)).tolist() for own in parts)
        return {f"{text}{name}{k}": own for k, own in enumerate(counts)}

    word = {"column": f"{text}kind", "value": f"{text}trial", "kind": "category"}
    number = {"column": f"{text}age", "shown": f"{text}61 y", "shown_overall": "40 y", "effect": 2}
    clusters = [
        {
            "id": id_,
            "name": f"{text}topic{k}",
            "size": sizes[k],
            "kind": "isolated" if k == 3 else "community",
            "stability": 0.75,
            "words": [word | {"share": 0.6, "overall": 0.2}] * 12,
            "numbers": [number] * 8,
            "members": [{"site": f"{text}site0", "node": k, "caption": f"{text}typical{k}"}] * 5,
        }
        for k, id_ in enumerate(ids)
    ]
    halves = [
        {"level": 1, "id": k, "parent": None, "size": sum(sizes[k::2]), "name": f"{text}half{k}"}
        for k in range(2)
    ]
    leaves = [
        {"level": 2, "id": own["id"], "parent": k % 2, "size": own["size"], "name": own["name"]}
        for k, own in enumerate(clusters)
    ]
    grew = {"id": 10, "name": f"{text}topic0", "change": "grew", "before": 24, "after": 30}
    merged = {"id": 11, "name": f"{text}gone", "change": "merged", "before": 6, "after": 0}
    summary = {
        "view": "fit",
        "clusters": clusters,
        "links": (1 + 20 * np.eye(count) + np.eye(count, k=1) + np.eye(count, k=-1)).tolist(),
        "site_sizes": table("site", sites),
        "label_sizes": table("label", labels),
        "hierarchy": halves + leaves,
        "level": 2,
        "stability": 0.75,
        "novelty": {"threshold": 1.0, "share": 0.012, "training_share": 0.01},
        "changes": [own | {"sentence": f"{text}It {own['change']}."} for own in (grew, merged)],
        "warnings": [f"{text}Mind this."],
        "notes": [f"{text}A note."],
        "input": [],
        "scores": {"modularity": 0.5, "conductance": 0.2},
        "floors": {},
        "history": [{"anchors": count, "loss/Some": value} for value in (1.0, float("nan"), 0.5)],
    }
    sample = [assignment(*own) for own in enumerate(np.array_split(np.arange(nodes), sites))]
    return Result(Summary(**summary), sample, sample)


def written(outcome):
    write_report(Path.cwd(), outcome)
    return Path("report.html").resolve()


def parts(path):
    """The page without its scripts, and the data of its figures."""
    page, _, scripts = path.read_text().partition('<script type="application/json" id="data">')
    return page, json.loads(scripts.partition("</script>")[0], parse_constant=pytest.fail)


def test_the_answer_comes_first_and_the_curves_last():
    page, _ = parts(written(made_up()))
    order = ["Mind this.", "<h1>3 communities", "+25%", "It merged.", "isolated nodes", "typical0"]
    charts = ("map", "hierarchy", "links", "sites", "labels", "losses")
    order += [f'id="{name}-chart"' for name in charts]
    assert sorted(order, key=page.index) == order
    assert "kind = trial" in page and "<td>61 y</td><td>40 y</td>" in page


def test_tables_and_links_follow_the_clusters_when_these_are_sorted_by_size():
    outcome = made_up(count=3, sites=2)
    for cluster, size in zip(outcome.summary.clusters, (3, 30, 10), strict=True):
        cluster["size"] = size
    outcome.summary.site_sizes = {"a": [1, 10, 4], "b": [2, 20, 6]}
    outcome.summary.links = [[2, 0, 2], [0, 24, 1], [2, 1, 13]]
    page, data = parts(written(outcome))
    assert [own["id"] for own in data["clusters"]] == [12, 14, 10]
    assert data["sites"]["counts"] == [[10, 20], [4, 6], [1, 2]]
    ids, edges = data["links"]["clusters"], data["links"]["edges"]
    strengths = {frozenset(ids[end] for end in own["ends"]): own["strength"] for own in edges}
    assert strengths == {frozenset({10, 14}): 2 / 8, frozenset({12, 14}): 1 / 20}
    assert re.findall(r"(\d+)% of its links stay inside", page) == ["96", "81", "50"]


def test_a_summary_with_sizes_alone_makes_a_page():
    bare = {"kind": "community", "stability": None, "words": [], "numbers": [], "members": []}
    clusters = [bare | {"id": k, "name": "", "size": size} for k, size in enumerate((70, 50))]
    page, data = parts(written(Result(Summary(view="coordinator", clusters=clusters))))
    assert "<h1>2 communities" in page and "120 nodes" in page and "from totals alone" in page
    assert not any(data[name] for name in ("map", "hierarchy", "links", "sites", "labels"))


def test_a_huge_result_with_long_texts_stays_under_10_mb_and_says_what_is_left_out():
    outcome = made_up(nodes=20_000, count=400, sites=500, labels=300, text="<\U0001f600" * 80)
    outcome.summary.warnings = outcome.summary.notes = ['"' * 10_000] * 1000
    path = written(outcome)
    page, data = parts(path)
    assert 5e6 < path.stat().st_size < 10e6
    assert f"a random sample of {len(data['map']['id']):,} of the 20,000 nodes" in page
    for words in ("of 1,000 warnings", "of 400 profiles", "300 of 400 clusters", "477 smallest"):
        assert words in page
    assert sum(data["sites"]["totals"]) == sum(data["labels"]["totals"]) == 20_000


def test_users_text_is_escaped_in_the_page_and_whole_in_its_data():
    page, data = parts(written(made_up(text=MARKUP)))
    assert "<i id" not in page and f"{escape(MARKUP)}typical0" in page
    assert f"{MARKUP}node7" in data["map"]["id"]


def test_the_map_keeps_neighbours_together_without_knowing_their_groups():
    points, groups = blobs(1500, 6)
    placed = lay_out(points, np.zeros(len(points)))
    assert placed.min() == 0 and placed.max() == 1
    assert trustworthiness(points, placed) > 0.92
    nearest = KNeighborsClassifier().fit(placed[:500], groups[:500])
    assert nearest.score(placed[500:], groups[500:]) > 0.99


@pytest.mark.parametrize("nodes", [4, 600])
@pytest.mark.parametrize("value", [0, np.nan])
def test_nodes_that_are_all_alike_still_get_a_place(nodes, value):
    assert np.isfinite(lay_out(np.full((nodes, 1), value), np.zeros(nodes))).all()


@pytest.mark.processes
def test_writing_the_page_imports_no_plotting_library():
    probe = (
        "import sys, pathlib, fedgraph.results.report.page as report, tests.helpers as helpers;"
        "outcome = helpers.fit(helpers.toy_sites()); before = set(sys.modules);"
        "report.write_report(pathlib.Path(), outcome);"
        "print([name for name in {*sys.modules} - before if name.startswith('matplotlib')],"
        "      [name for name in ('plotly', 'sklearn.manifold') if name in sys.modules])"
    )
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    assert subprocess.check_output([sys.executable, "-c", probe], env=env).endswith(b"[] []\n")


class Browser:
    """A page in headless Chromium, used as a reader would."""

    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, path, width=1280):
        self.driver.set_window_size(width, 900)
        self.driver.get(path.as_uri())

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return [text.strip() for text in self.run(script, selector)]

    def until(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        return WebDriverWait(self.driver, 20, 0.1).until(lambda _: condition())

    def point_at(self, selector, index=0):
        from selenium.webdriver import ActionChains

        target = self.all(selector)[index]
        self.run("arguments[0].scrollIntoView({block: 'center'})", target)
        return ActionChains(self.driver).move_to_element(target)

    def hover(self, chart, selector, index=0):
        self.point_at(f"{chart} {selector}", index).perform()
        return self.until(lambda: "".join(self.texts(f"{chart} .hovertext")))

    def errors(self):
        return [own["message"] for own in self.driver.get_log("browser") if own["level"] != "INFO"]


@pytest.fixture(scope="module")
def chromium():
    webdriver = pytest.importorskip("selenium.webdriver")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (program and shutil.which("chromedriver")):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["headless", "disable-gpu", "disable-dev-shm-usage", "disable-component-update"]
    flags += ["no-proxy-server", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")  # Chromium does not start as root otherwise.
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def browser(chromium):
    own = Browser(chromium)
    yield own
    assert own.errors() == []


@pytest.mark.processes
@pytest.mark.parametrize("width", [1280, 500])
def test_a_runs_page_draws_every_figure_and_fits_the_window(browser, toy_folder, width):
    run = command("fit", "--data.source", toy_folder, *QUICK)
    browser.open(run / "report.html", width)
    assert browser.texts("h1") == [f"{summary_of(run)['num_clusters']} communities"]
    assert len(browser.all("#map-chart .point")) == 180
    assert len(browser.all(".chart")) == len(browser.all(".chart.js-plotly-plot")) >= 4
    assert browser.run("return document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.processes
def test_the_map_answers_to_hover_search_and_its_legend(browser):
    browser.open(written(made_up()))
    shown = "#map-chart .trace:last-child .point"
    assert re.search(
        r"about topic(\d).*Cluster \d+: topic\1", browser.hover("#map-chart", ".point")
    )
    browser.all("#listing button")[1].click()
    assert len(browser.all(shown)) == 30
    browser.all("#search")[0].send_keys("TOPIC2 node11")
    assert browser.texts("#found") == ["3 matches"] and len(browser.all(shown)) == 3
    browser.all("#search")[0].send_keys("4")
    browser.all("#listing button")[0].click()
    assert "node114 · site1" in browser.texts("#map-chart .annotation")[0]
    browser.point_at("#cluster-12 .locate").click().perform()
    assert browser.texts('#listing [aria-pressed="true"]') == ["12topic1"]
    browser.all("#colour-by")[0].send_keys("novelty")
    assert browser.texts("#map-chart .cbtitle") == ["novelty"]


@pytest.mark.processes
def test_the_camera_saves_a_figure(browser):
    browser.open(written(made_up()))
    downloads = {"behavior": "allow", "downloadPath": str(Path.cwd())}
    browser.driver.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
    browser.point_at("#map-chart .modebar-btn", -1).click().perform()
    image = Path("map-chart.png")
    browser.until(lambda: image.exists() and image.read_bytes().startswith(b"\x89PNG"))


@pytest.mark.processes
def test_a_click_zooms_into_the_hierarchy(browser):
    browser.open(written(made_up()))
    slices = "#hierarchy-chart .slice"
    browser.point_at(slices, browser.texts(slices).index("half1")).click().perform()
    browser.until(lambda: sorted(browser.texts(slices)) == ["12 topic1", "16 topic3", "half1"])


@pytest.mark.processes
def test_pointing_at_a_cluster_picks_out_its_links(browser):
    browser.open(written(made_up()))
    assert browser.hover("#links-chart", ".point").startswith("topic0")
    lines = browser.all("#links-chart .lines")[:6]
    assert sum(line.value_of_css_property("opacity") == "1" for line in lines) == 3
    browser.point_at("#links-chart .js-line").move_by_offset(-15, 0).perform()
    browser.until(lambda: "Edge weight 1" in "".join(browser.texts("#links-chart .hovertext")))


@pytest.mark.processes
def test_a_name_leads_to_its_profile_even_if_that_is_folded(browser):
    browser.open(written(made_up(count=15)))
    assert sum(card.is_displayed() for card in browser.all(".card")) == 6
    browser.point_at(".overview a", -1).click().perform()
    browser.until(browser.all("#cluster-38")[0].is_displayed)


@pytest.mark.processes
def test_zooming_the_map_draws_the_nodes_that_did_not_fit(browser):
    browser.open(written(made_up(nodes=6000)))
    drawn = "return document.getElementById('map-chart').data[1].customdata"
    before = set(browser.run(drawn))
    assert len(before) == 5000 and "zoom in" in browser.texts("#map-drawn")[0]
    area = "#map-chart .nsewdrag"
    browser.point_at(area).click_and_hold().move_by_offset(400, 280).release().perform()
    browser.until(lambda: set(browser.run(drawn)) - before)
    assert browser.texts("#map-drawn") == [""]
    browser.point_at(area).double_click().perform()
    browser.until(lambda: set(browser.run(drawn)) == before)


@pytest.mark.processes
def test_users_text_stays_text_in_figures_and_their_hover_labels(browser):
    browser.open(written(made_up(text=MARKUP)))
    assert MARKUP in browser.hover("#map-chart", ".point")
    assert MARKUP in browser.hover("#hierarchy-chart", ".slice", -1)
    for chart in ("#links-chart", "#sites-chart", "#labels-chart"):
        assert MARKUP in browser.hover(chart, ".point")
    browser.all("#search")[0].send_keys("<i id")
    assert browser.texts("#listing button")[0].count(MARKUP) == 4
    assert browser.texts("#labels-chart .ytick")[0].startswith(MARKUP[:20])
    assert not browser.all("#odd, i, tspan[style*=italic]")


@pytest.mark.processes
def test_the_page_can_reach_no_server_and_run_no_other_script(browser):
    asked = []

    class Listener(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    attempt = """const [address, done] = arguments;
        const image = new Promise((onerror) => Object.assign(new Image(), {onerror, src: address}));
        const script = Object.assign(document.createElement("script"), {text: "window.ran = 1"});
        document.body.append(script);
        Promise.allSettled([fetch(address), image]).then(() => done(Boolean(window.ran)));"""
    Path("unguarded.html").write_text("<body>")
    with HTTPServer(("127.0.0.1", 0), Listener) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        ran = {}
        for page in (written(made_up()), Path("unguarded.html").resolve()):
            browser.open(page)
            address = f"http://127.0.0.1:{server.server_port}/{page.stem}"
            ran[page.stem] = browser.driver.execute_async_script(attempt, address)
        server.shutdown()
    assert ran == {"report": False, "unguarded": True} and set(asked) == {"/unguarded"}
    assert any("Content Security Policy" in error for error in browser.errors())
