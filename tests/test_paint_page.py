"""The page of `texpipe paint`, in Chromium."""

import shlex

import numpy as np
import pytest
import tifffile
from helpers import TEXTURES, read_rows, save, succeed
from paint_helpers import CHROMIUM, Painter, Served, chromium
from PIL import Image
from playwright.sync_api import expect
from skimage.measure import grid_points_in_poly
from test_paint import HALVES, stored

import texpipe

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a tab. Those of one display scale share a profile."""
    contexts, painters = {}, []

    def open_tab(server, scale=1):
        if scale not in contexts:
            contexts[scale] = browser.new_context(viewport={"width": 1100, "height": 640}, device_scale_factor=scale)
        painters.append(Painter(contexts[scale], server.address))
        return painters[-1]

    yield open_tab
    for context in contexts.values():
        context.close()
    assert not [error for painter in painters for error in painter.errors]


def shown(painter, points):
    """The canvas's colours (n, 3) at the middles of image pixels."""
    painter.frame()
    script = """points => { const canvas = document.querySelector("canvas"), box = canvas.getBoundingClientRect();
        const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return points.map(([x, y]) => Math.floor((y - box.top) * devicePixelRatio) * canvas.width
            + Math.floor((x - box.left) * devicePixelRatio))
            .map(index => [...data.slice(4 * index, 4 * index + 3)]); }"""
    return np.array(painter.page.evaluate(script, [painter.on_screen(*map(int, point)) for point in points]))


def until_shown(painter, points, colours):
    for _ in range(300):
        if np.abs((found := shown(painter, points)) - colours).max() <= 1:
            return
    raise AssertionError(found)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """A server on which only one class is ever painted, so that it trains nothing."""
    folder = tmp_path_factory.mktemp("plain")
    for index in range(4):
        save(folder / f"scans/{index}.png", np.tile(TEXTURES["gravel"], (2, 2))[:600, :700])
    stack = np.broadcast_to(100 + 20 * np.arange(3)[:, None, None, None] + np.arange(64), (3, 2, 48, 64)).astype(
        np.uint16
    )
    stack[:, 1] = stack[:, 1, :, ::-1]
    tifffile.imwrite(folder / "scans/4 <img src=x onerror=fail()>.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    with Served(folder / "scans", "-o", folder / "project") as server:
        server.project = folder / "project"
        yield server


@pytest.mark.parametrize(("image", "scale", "zoom"), [(0, 1, 1), (1, 2, 0.5), (2, 1.25, 3.3), (3, 1.5, 16)])
def test_strokes_are_exact_to_the_pixel(plain, visit, image, scale, zoom):
    painter, wanted = visit(plain, scale), np.zeros((600, 700), np.uint8)
    rows, columns = np.indices(wanted.shape)
    painter.look(512, 512, zoom, image)  # Where four tiles meet.
    painter.stroke((504, 510), (520, 510))
    wanted[np.hypot(rows - 510, columns - columns.clip(504, 520)) <= 4.5] = 1
    painter.press(*"[[[[")
    painter.stroke((500, 518), (506, 524), (506, 527))
    wanted[range(518, 525), range(500, 507)] = wanted[524:528, 506] = 1
    painter.press("e", "]")
    painter.stroke((512, 510))
    wanted[509:512, 511:514] = 0
    painter.saved()
    assert np.array_equal(stored(plain.project, image), wanted)
    points = np.argwhere(np.ones((30, 30)))[:, ::-1] + 498
    painter.page.mouse.move(0, 0)
    until_shown(painter, [(504, 510)], [0, 0x72, 0xB2])
    colours = shown(painter, points)
    assert np.array_equal((colours == [0, 0x72, 0xB2]).all(axis=1), wanted[points[:, 1], points[:, 0]])
    painter.press("Control+z", "Control+z", "Control+z")
    until_shown(painter, [(506, 526), (504, 510)], shown_bare(painter, [(506, 526), (504, 510)]))
    painter.saved()
    assert not read_rows(plain.project / "examples.csv")[image]["label_map"]
    painter.press("Control+Shift+z", "Control+y", "Control+y")
    plain.wait_for(
        lambda state: str(image) in state["painted"] and np.array_equal(stored(plain.project, image), wanted)
    )


def shown_bare(painter, points):
    painter.press("s")
    colours = shown(painter, points)
    painter.press("s")
    return colours


def test_a_polygon_a_pen_and_the_display_of_a_dim_stack(plain, visit):
    painter = visit(plain)
    page = painter.page
    painter.look(32, 24, 8, image=4)
    expect(page.locator("#file")).to_contain_text("4 <img src=x onerror=fail()>.tif")
    painter.press("ArrowDown")
    expect(page.locator("#planes")).to_contain_text("2 / 3")
    until_shown(painter, [(0, 0), (63, 0)], [[0, 255, 0], [255, 0, 0]])
    page.get_by_title("Channel 2").click()
    until_shown(painter, [(0, 0), (21, 0), (63, 0)], [[0] * 3, [85] * 3, [255] * 3])
    page.locator("#white").fill("0.5")
    until_shown(painter, [(21, 0)], [[173] * 3])
    corners = [(5, 5), (42, 8), (19, 19), (30, 42)]
    with painter.between_frames():
        painter.press("p")
        page.mouse.click(*painter.on_screen(*corners[0]))
    for corner in corners[1:]:
        page.mouse.click(*painter.on_screen(*corner))
    painter.press("Enter", "b", *"[[[[")
    session, (x, y) = page.context.new_cdp_session(page), painter.on_screen(60, 40)
    for kind in ("mousePressed", "mouseReleased"):
        session.send("Input.dispatchMouseEvent", {"type": kind, "x": x, "y": y, "button": "left", "pointerType": "pen"})
    painter.saved()
    found, places = stored(plain.project, 4), grid_points_in_poly((48, 64), np.fliplr(corners), binarize=False)
    places[40, 60] = 1
    assert not found[[0, 2]].any() and np.array_equal(found[1][places < 2], places[places < 2])  # Not on the outline.
    page.mouse.move(*painter.on_screen(10, 30))
    page.mouse.wheel(0, -300)
    expect(page.locator(".zoom")).to_have_text("10, 301600%")
    page.mouse.down(button="right")
    page.mouse.move(*painter.on_screen(20, 30))
    page.mouse.up(button="right")
    page.wait_for_url("**/#image=4&plane=1&x=16.25&*")
    page.mouse.wheel(32, 0)  # Two fingers on a trackpad.
    page.wait_for_url("**/#image=4&plane=1&x=18.25&*")
    for kind, reach in [("touchStart", 80), ("touchMove", 40), ("touchEnd", None)]:
        fingers = [{"x": 450 + side * reach, "y": 300, "id": side + 1} for side in (-1, 1) if reach]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    expect(page.locator("#zoom")).to_have_text("800%")


def test_no_stroke_is_lost(tmp_path, visit):
    project, wanted = tmp_path / "project", np.zeros(HALVES.shape, np.uint8)

    def dab(painter, x):
        painter.page.bring_to_front()
        painter.look(64, 48, 4)
        painter.press(*"[[[[")
        painter.stroke((x, 20))
        wanted[20, x] = 1

    with Served(save(tmp_path / "a.png", HALVES), "-o", project) as server:
        first, second = visit(server), visit(server)
        dab(first, 10)
        dab(second, 20)
        until_shown(second, [(10, 20)], [0, 0x72, 0xB2])
        second.saved()
        second.page.close()
        (project / "labels").rename(project / "away")
        (project / "labels").touch()  # Nothing can be written now.
        dab(first, 30)
        expect(first.page.get_by_role("alert")).to_contain_text("1 stroke is not saved")
        (project / "labels").unlink()
        (project / "away").rename(project / "labels")
        first.saved()
        first.page.reload()
        first.page.locator("#classes li").first.wait_for()
        until_shown(first, [(10, 20), (20, 20), (30, 20)], [0, 0x72, 0xB2])
    assert np.array_equal(stored(project), wanted)
    dab(first, 40)  # The server has been killed.
    expect(first.page.locator("#saved")).to_have_text("Not saved")
    first.page.close()
    with Served(project, port=server.port) as server:
        visit(server).saved()
        assert np.array_equal(stored(project), wanted)


def test_from_an_empty_project_to_a_report(tmp_path, visit):
    for name, image in {"a": HALVES, "b": HALVES[::-1, ::-1]}.items():
        save(tmp_path / f"my scans/{name}.png", image)
    with Served(tmp_path / "my scans", "-o", tmp_path / "my project") as server:
        painter = visit(server)
        page, rows = painter.page, painter.page.locator("#classes li")
        expect(page.locator("#hint")).to_contain_text("Paint a stroke")
        painter.press("F2")
        page.keyboard.type("<b>brick</b>\n")
        rows.nth(1).get_by_label("Colour").fill("#00ff00")
        painter.press("a")
        expect(rows).to_have_count(3)
        painter.press("Delete")
        expect(rows).to_have_count(2)
        painter.look(64, 48, 4)
        for key, left in [("1", 8), ("2", 76)]:
            painter.press(key)
            for y in (20, 70):
                painter.stroke((left, y), (left + 44, y + 6))
        painter.current("settled")
        for row in rows.all():
            assert 40 < float(row.locator(".area").inner_text().rstrip("%")) < 60
            assert float(row.locator(".score").inner_text().split()[1]) > 0.6
        point = [(100, 48)]
        red, green, _ = shown(painter, point)[0]
        assert green > red + 80
        for key in "vou":  # Hidden, as outlines, and unsure: none tints the middle of a plain region green.
            painter.press(key)
            red, green, _ = shown(painter, point)[0]
            assert green <= red
        expect(page.locator('[data-do="next"]')).to_be_enabled()
        painter.press("n")
        expect(page.locator("#hint")).to_contain_text("ring")

        painter.press("Control+Enter")
        page.locator("#finish-start").click()
        expect(page.locator("#finish-tasks")).to_contain_text("learning")
        page.locator("#finish-cancel").click()
        expect(page.locator("#finish-title")).to_have_text("Cancelled")
        page.locator("#effort").select_option("fast")
        page.locator("#finish-start").click()
        expect(page.locator("#finish-title")).to_have_text("Finished")
        with page.expect_popup() as report:
            page.locator("#report").click()
        expect(report.value.locator("body")).to_contain_text("<b>brick</b>")
        command = shlex.split(page.locator("#command").text_content())
    results, again = tmp_path / "my project-results", tmp_path / "again"
    succeed(*(again if each == str(results) else each for each in command[1:]))
    for name in ("a", "b"):
        assert np.array_equal(*(np.asarray(Image.open(each / f"labels/{name}.png")) for each in (results, again)))
    assert [each[:2] for each in texpipe.load(results / "model.h5").legend_] == [
        ("<b>brick</b>", "#0072b2"),
        ("Class 2", "#00ff00"),
    ]
