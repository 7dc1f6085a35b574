"""What a real browser makes of `report.html`: on a desktop, on a phone and on paper."""

import re
import threading
from contextlib import chdir
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fedgraph.results.export.graph_files import colour
from tests.helpers import ROOT, command, rows_of
from tests.report.browser import PHONE, Browser, chromium
from tests.report.pages import MARKUP, made_up, written

pytestmark = pytest.mark.processes

EXAMPLES = ROOT / "docs/examples"
NAMES, DASH = "#map-chart .annotation-text", "\N{EN DASH}"


def small():
    result = made_up()
    result.sample[0].captions[7] += " and so on" * 30 + " zebra"
    return written(result)


def crowded():
    result = made_up(nodes=1800, count=36, sites=24, labels=24)
    for cluster in result.summary.clusters:
        cluster["name"] += ", a long second part, and a third"
    weights = np.random.default_rng(0).uniform(1, 10, (36, 36))
    weights[0, 1] = 400  # The ends of this link face each other, so that many others cross it.
    result.summary.links = (weights + weights.T).round().tolist()
    return written(result)


def east():
    run = command("fit", "--data.source", EXAMPLES / "institutes")
    saved = run / "checkpoints/last.ckpt"
    run = command("predict", "--ckpt_path", saved, "--data.source", EXAMPLES / "east")
    return run / "report.html"


def coordinator():
    from tests.deploy.federation import Direct, deploy, hosts_for

    model = {"max_clusters": 6}
    deploy(Direct(hosts_for(EXAMPLES / "institutes", model)), model)
    return Path("lightning_logs/version_0/report.html").resolve()


def private():
    pytest.importorskip("opendp", reason="needs the private extra")
    from fedgraph.data.write import write_site
    from tests.private.sites import word_sites

    for site in word_sites():
        write_site(Path("words", site.name), site)
    run = command("fit", "--config", "private", "--model.epsilon", 500, "--data.source", "words")
    return run / "report.html"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The path of a report by its name. Each is made once, when it is first asked for."""
    makers = {maker.__name__: maker for maker in (small, crowded, east, coordinator, private)}
    makers["site"] = lambda: path("coordinator").parents[2] / "north/results/job/report.html"
    makers["500 clusters"] = lambda: written(made_up(nodes=6000, count=500))
    makers["markup"] = lambda: written(made_up(text=MARKUP))
    made = {}

    def path(name):
        if name not in made:
            with chdir(tmp_path_factory.mktemp("report")):
                made[name] = makers[name]()
        return made[name]

    return path


@pytest.fixture(scope="module")
def driver():
    with chromium() as started:
        yield started


@pytest.fixture
def browser(driver):
    reader = Browser(driver)
    yield reader
    assert reader.errors() == []


def overlap(one, other):
    across = one["left"] < other["right"] and other["left"] < one["right"]
    return across and one["top"] < other["bottom"] and other["top"] < one["bottom"]


def drawn(browser, key="customdata"):
    """Something of the trace with the map's coloured points."""
    return browser.run(f"return document.getElementById('map-chart').data[1].{key}")


def colour_by(browser, way):
    browser.all("#colour-by option")[browser.texts("#colour-by option").index(way)].click()


def rgb(cluster):
    return "rgb({}, {}, {})".format(*colour(cluster))


@pytest.mark.parametrize(
    "name", ["crowded", "east", "coordinator", "site", "private", "500 clusters"]
)
def test_nothing_is_cut_off_on_a_phone_or_left_out_on_paper(browser, page, name):
    browser.open(page(name), PHONE)
    assert len(browser.all(".chart")) == len(browser.all(".chart.js-plotly-plot")) > 0
    browser.each("details", "e.open = true")
    too_wide = "e.getBoundingClientRect().right > innerWidth || e.scrollWidth > e.clientWidth + 1"
    parts = "body, section, table, td:not(.bar), th, .main-svg"
    browser.until(lambda: not any(browser.each(parts, too_wide)))
    browser.each("details", "e.open = false")

    words = browser.printed()
    text = " ".join(word["text"] for word in words)
    for heading in browser.texts("h1, h2, summary:not(.screen)"):
        assert heading in text
    is_long = name == "500 clusters"
    assert text.count("% of all") == (6 if is_long else len(browser.all(".card"))) > 0
    assert ("too long to print" in text) == ("494 profiles: too long to print" in text) == is_long
    # Within the margins of A4, and at full size: a browser shrinks a page that does not fit.
    assert max(float(word["left"]) + float(word["width"]) for word in words) < 557
    assert float(next(word for word in words if word["text"] == "communities")["height"]) > 20
    assert "Save as" not in text and not browser.all("details[open], .paper")


def test_the_printed_figures_keep_their_right_side_and_the_map_its_legend(browser, page):
    browser.open(page("small"))
    colour_by(browser, "site")
    text = " ".join(word["text"] for word in browser.printed())
    between = dict(
        re.findall(
            r"(Map|How the clusters link|Clusters by site)(.*?)(?=What sets|The links in|Nodes by)",
            text,
        )
    )
    assert re.search("Coloured by site.*site0.*site1", between["Map"])
    for section in between.values():
        assert {*re.findall(r"topic(\d)", section)} == {*"0123"}


def test_a_picture_is_light_and_has_the_figure_with_its_legend(browser, page):
    browser.open(page("small"), theme="dark")
    colour_by(browser, "site")
    pixels = np.array(Image.open(browser.picture("map")).convert("RGB")).astype(int)
    assert pixels.shape[1] > 2000 and (pixels[0, 0] == 255).all()
    legend = int(0.88 * len(pixels))
    for site in (0, 1):
        near = np.abs(pixels - colour(site)).max(2)
        assert (near[:legend] < 40).sum() > 5000 and (near[legend:] == 0).sum() > 100


def test_the_dark_theme_reaches_the_figures(browser, page):
    def brightness(selector, style):
        colours = browser.each(selector, f"getComputedStyle(e).{style}")
        return [np.mean([*map(float, re.findall(r"[\d.]+", text)[:3])]) for text in colours]

    browser.open(page("small"), theme="dark")
    browser.hover("#map-chart", ".point")
    assert max(brightness("body, nav, input", "backgroundColor")) < 50
    assert max(brightness(".hovertext path", "fill")) < 50
    assert min(brightness("td, th, p, a", "color") + brightness(".chart text", "fill")) > 150


def test_a_finger_scrolls_over_the_figures_and_picks_a_node(browser, page):
    browser.open(page("small"), PHONE)
    for chart in ("map", "links", "timeline"):
        top = browser.touch(f"#{chart}-chart", up=120)
        browser.until(lambda top=top: browser.run("return scrollY") > top + 50)
    browser.open(page("small"), PHONE)
    browser.touch("#map-chart .point")
    browser.until(lambda: "paper about" in browser.texts("#picked")[0])


def test_clusters_of_novel_nodes_show_no_stability_and_their_nodes_are_listed(browser, page):
    browser.open(page("east"))
    nodes = rows_of(page("east").with_name("details.csv"))
    novel = [node for node in nodes if float(node["novelty"]) > 1]
    shown = browser.each(".overview tbody tr", "[...e.cells].map((cell) => cell.innerText.trim())")
    for name, *_, size, _, stability, share in shown:
        count = sum(node["cluster"] == name.split()[0] for node in novel)
        assert share == (f"{count / int(size):.0%}" if int(size) else DASH)
        assert share != "100%" or stability == DASH
    assert any(row[-1] == "100%" for row in shown)
    assert sorted(browser.texts("#novel small")) == sorted(node["node"] for node in novel)
    assert "stability" not in browser.texts(".tiles")[0]


def test_the_hierarchy_names_every_group_and_answers_to_the_keyboard(browser, page):
    browser.open(page("crowded"))
    assert browser.texts(".tree th") == ["Level 1 2 groups", "Level 2 36 clusters of this report"]
    cells = browser.each(".tree td", "e.innerText.split(/\\s+/)")
    assert cells[:2] == [["900", "0", "half0"], ["50", "10", "topic0"]] and len(cells) == 38
    browser.all("#hierarchy .save")[0].send_keys("")
    browser.driver.switch_to.active_element.send_keys("\t")
    for key in ("\t", "\n"):
        browser.driver.switch_to.active_element.send_keys(key)
    assert browser.target().startswith("14 topic2")


def test_the_strongest_link_answers_along_its_length_and_heads_the_table(browser, page):
    browser.open(page("crowded"))
    first, _, second, _, weight = browser.texts(".pairs tbody tr:first-child > *")
    assert (first[:9], second[:9], weight[0]) == ("10 topic0", "12 topic1", "4")
    browser.point_at("#links-chart").perform()
    along = """const line = document.querySelector("#links-chart .js-line");
        const at = line.getPointAtLength(arguments[0] * line.getTotalLength());
        const {x, y} = at.matrixTransform(line.getScreenCTM());
        return {x, y};"""
    for share in np.linspace(0.1, 0.9, 17):
        browser.run("Plotly.Fx.unhover('links-chart')")
        browser.send("Input.dispatchMouseEvent", browser.run(along, share) | {"type": "mouseMoved"})
        said = browser.until(lambda: browser.texts("#links-chart .hovertext"))[0]
        assert said.startswith(f"Edge weight {weight}")

    assert browser.hover("#links-chart", ".point").startswith("topic0")
    opacities = browser.each("#links-chart .lines", "e.style.opacity")
    rows = [text for text in browser.texts(".pairs tbody tr") if "10 topic0" in text]
    assert opacities[: len(browser.all(".pairs tbody tr"))].count("1") == len(rows)


@pytest.mark.parametrize("width", [1280, PHONE])
def test_names_on_the_map_hide_no_cluster_and_stay_inside(browser, page, width):
    browser.open(page("crowded"), width)
    names, frame = browser.boxes(NAMES), browser.boxes("#map-chart")[0]
    assert len(names) >= (30 if width == PHONE else 36)
    assert not any(overlap(*pair) for pair in combinations(names, 2))
    for side, sign in (("left", 1), ("top", 1), ("right", -1), ("bottom", -1)):
        assert all(sign * (name[side] - frame[side]) >= 0 for name in names)
    points = browser.boxes("#map-chart .point")
    hidden = np.array([any(overlap(point, name) for name in names) for point in points])
    colours = np.array(browser.each("#map-chart .point", "e.style.fill"))
    assert max(hidden[colours == fill].mean() for fill in set(colours)) < 0.25


def test_500_clusters_have_the_exports_colours_and_no_two_the_same(browser, page):
    browser.open(page("500 clusters"))
    badges = "[Number(e.textContent), getComputedStyle(e, '::before').backgroundColor]"
    for part in ("#listing", ".overview"):
        colours = dict(browser.each(f"{part} .badge", badges))
        assert colours == {cluster: rgb(cluster) for cluster in range(10, 1010, 2)}
    assert len(set(colours.values())) == 500
    assert set(browser.each("#map-chart .point", "e.style.fill")) == set(colours.values())

    before = set(drawn(browser))
    assert len(before) == 5000 and "zoom in" in browser.texts("#map-drawn")[0]
    area = "#map-chart .nsewdrag"
    browser.point_at(area).click_and_hold().move_by_offset(300, 200).release().perform()
    browser.until(lambda: set(drawn(browser)) - before)
    assert browser.texts("#map-drawn") == [""]
    browser.click("#zoom-reset")
    assert set(drawn(browser)) == before
    browser.click("#listing a", -1)
    assert browser.target() == "1008 topic499"


def test_the_map_is_coloured_by_label_or_on_a_scale_that_stays_and_is_explained(browser, page):
    browser.open(page("small"))
    colour_by(browser, "label")
    assert browser.texts("#listing li") == ["label0", "label1", "label2", "none"]
    browser.click("#listing button", 1)
    assert drawn(browser, "marker.color") == ["#{:02x}{:02x}{:02x}".format(*colour(1))] * 40

    colour_by(browser, "confidence")
    assert "0 on the border between two clusters" in browser.texts("#key")[0]
    assert {"Anchor", "Confidence"} <= set(browser.texts("#terms dt"))
    fills = browser.each("#map-chart .point", "e.style.fill")
    before = dict(zip(drawn(browser), fills, strict=True))
    browser.click("#listing button", 1)
    chosen = drawn(browser)
    fills = browser.each("#map-chart .point", "e.style.fill")[-len(chosen) :]
    assert len(chosen) == 30 and fills == [before[row] for row in chosen]


def test_the_search_sees_whole_texts_and_shows_a_hit_outside_the_zoom(browser, page):
    browser.open(page("small"))
    search = browser.all("#search")[0]
    search.send_keys("TOPIC2 node11")
    assert browser.texts("#found")[0].startswith("3 matches") and len(drawn(browser)) == 3
    search.clear()
    search.send_keys("topic0")
    for _ in range(3):
        browser.click("#zoom-in")
    assert 0 < len(browser.all("#map-chart .point")) < 70
    search.send_keys("\ue009a")  # Control and A
    search.send_keys("zebra")
    assert browser.texts("#found")[0].startswith("1 match") and len(drawn(browser)) == 1
    browser.click("#listing button")
    assert "node7 · site0" in browser.texts("#picked")[0]
    browser.click("#listing a")
    assert browser.target().startswith("16 topic3")


def test_points_names_and_bars_lead_to_their_profile_and_that_back_to_the_map(browser, page):
    browser.open(page("small"))
    said = browser.hover("#map-chart", ".point")
    topic = re.search(r"about topic(\d).*Cluster \d+: topic\1", said)[1]
    browser.click("#map-chart .point")
    browser.until(lambda: browser.all("#picked a"))
    browser.click("#picked a")
    assert f"topic{topic}" in browser.target()
    for names in (NAMES, "#links .annotation-text", "#timeline .annotation-text", "#sites .mix a"):
        browser.run("location.hash = 'map'")
        browser.click(names, browser.texts(names).index("14 topic2"))
        assert browser.target() == "14 topic2"
    browser.click("#cluster-12 .locate")
    assert browser.texts('#listing [aria-pressed="true"]') == ["12topic1"]


def test_after_back_the_menu_names_the_colouring_that_the_map_shows(browser, page):
    browser.open(page("small"))
    colour_by(browser, "site")
    browser.all("#search")[0].send_keys("node1")
    # A page with this listener is loaded anew after Back, and is not kept whole in memory.
    browser.run("addEventListener('unload', () => {})")
    Path("elsewhere.html").write_text("<body>")
    browser.driver.get(Path("elsewhere.html").resolve().as_uri())
    browser.driver.back()
    way, query = browser.each("#colour-by, #search", "e.value")[::-1]
    assert len(set(drawn(browser, "marker.color"))) == {"cluster": 4, "site": 2}[way]
    assert (len(drawn(browser)) == 120) == (query == "")


def test_users_text_stays_text_in_figures_and_their_hover_labels(browser, page):
    browser.open(page("markup"))
    for chart in ("#map-chart", "#links-chart", "#timeline-chart"):
        assert MARKUP in browser.hover(chart, ".point")
    browser.all("#search")[0].send_keys("<i id")
    assert browser.texts("#listing li")[0].count(MARKUP) >= 4
    for part in (".tree a", ".mix a", "#edits li", "#novel td"):
        assert MARKUP in browser.texts(part)[0]
    assert not browser.all("#odd, i, tspan[style*=italic]")
    assert Image.open(browser.picture("sites")).width > 2000


def test_the_page_can_reach_no_server_and_run_no_other_script(browser, page):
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
        for path in (page("small"), Path("unguarded.html").resolve()):
            browser.open(path)
            address = f"http://127.0.0.1:{server.server_port}/{path.stem}"
            ran[path.stem] = browser.driver.execute_async_script(attempt, address)
        server.shutdown()
    assert ran == {"report": False, "unguarded": True} and set(asked) == {"/unguarded"}
    assert any("Content Security Policy" in error for error in browser.errors())
