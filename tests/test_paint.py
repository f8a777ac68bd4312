"""Paint projects, their server, and the live segmenter."""

import json
import shutil
import socket
import zlib

import numpy as np
import psutil
import pytest
import tifffile
import zarr
from helpers import REFERENCE, TEXTURES, modification_times, paletted, read_rows, refused, save
from hypothesis import given, settings
from hypothesis import strategies as st
from paint_helpers import Served
from PIL import Image

import texpipe
from texpipe.core.errors import InputError
from texpipe.paint import maps
from texpipe.paint.opening import open_project
from texpipe.paint.project import Project
from texpipe.paint.pyramid import Pyramid
from texpipe.paint.sample import scene
from texpipe.segmentation import features
from texpipe.segmentation.live import LiveSegmenter
from texpipe.segmentation.suggestions import doubt_of, ranked, worths_in

HALVES = np.hstack([TEXTURES["brick"][:96, :64], TEXTURES["grass"][:96, :64]])
WHOLE = np.s_[0:96, 0:128]


def box(top, left, height, width, value):
    return np.array([[row, left, width, value, maps.ANY] for row in range(top, top + height)])


def stored(project, image=0):
    """A map as other programs read it."""
    path = project / read_rows(project / "examples.csv")[image]["label_map"]
    return zarr.open_array(path)[:] if path.is_dir() else np.asarray(Image.open(path))


@pytest.fixture
def scans(tmp_path):
    for name in "ab":
        save(tmp_path / f"work/scans/{name}.png", HALVES)
    return tmp_path / "work/scans"


runs = st.lists(
    st.tuples(st.integers(508, 516), st.integers(0, 1000), st.integers(1, 600), st.integers(0, 2)), max_size=5
)


@settings(max_examples=8)
@given(st.lists(runs, min_size=1, max_size=3), st.sampled_from([1, 2]))
def test_edits_across_tiles_match_slicing_and_undo_in_turn(tmp_path_factory, edits, planes):
    folder = tmp_path_factory.mktemp("edits")
    tifffile.imwrite(folder / "a.tif", shape=(planes, 520, 1600), dtype="uint8", metadata={"axes": "ZYX"})
    with open_project([folder / "a.tif"], folder / "project") as project:
        states, undoing = [np.zeros((520, 1600), np.uint8)], []
        for edit in edits:
            states.append(states[-1].copy())
            for row, start, length, value in edit:
                states[-1][row, start : start + length] = value
            undoing.append(
                project.edit(0, planes - 1, np.array([[*run, maps.ANY] for run in edit], int).reshape(-1, 5))
            )
        assert (
            np.array_equal(Project(folder / "project").labels(0, planes - 1, np.s_[:, :]), states[-1])
            if states[-1].any()
            else not project.painted()
        )
        for state, back in zip(states[-2::-1], undoing[::-1], strict=True):
            project.edit(0, planes - 1, back)
            assert np.array_equal(project.labels(0, planes - 1, np.s_[:, :]), state)
        assert not read_rows(folder / "project/examples.csv")[0]["label_map"]


def test_undo_spares_what_was_painted_over_since(scans):
    with open_project([scans], scans.parent / "project") as project:
        back = project.edit(0, 0, box(0, 0, 1, 10, 1))
        project.edit(0, 0, box(0, 4, 1, 2, 2))
        project.edit(0, 0, back)
    assert stored(project.folder)[0, :10].tolist() == [0, 0, 0, 0, 2, 2, 0, 0, 0, 0]


def test_a_project_is_an_examples_folder_that_moves_with_its_images(scans, tmp_path):
    save(scans / "c.png", HALVES)
    before = modification_times(scans)
    with open_project([scans], scans.parent / "project") as project:
        project.set_class(1, "=pores, <b>open</b>", "#102030")
        third, fourth = project.set_class(name="gone"), project.set_class(name="never painted")
        for value, top in [(1, 10), (2, 20), (third, 30)]:
            project.edit(1, 0, box(top, 5, 1, 9, value))
        project.edit(0, 0, box(0, 0, 5, 5, third))
        project.edit(2, 0, np.vstack([box(0, 0, 5, 5, third), box(9, 0, 1, 4, 1)]))
        project.remove_class(third)
        project.edit(2, 0, box(20, 0, 1, 3, 2))  # The maps' palettes now differ.
        assert project.set_class() > fourth
    assert modification_times(scans) == before
    moved = scans.parent.rename(tmp_path / "elsewhere") / "project"
    examples = texpipe.read_examples(moved)
    assert examples.names == ["=pores, <b>open</b>", "Class 2"] and examples.legend[0].colour == "#102030"
    assert [np.bincount(each[each >= 0]).tolist() for each in examples.labels] == [[9, 9], [4, 3]]
    assert np.array_equal(examples.images[0], HALVES)
    with open_project([moved], None) as project:
        project.set_class(third, "back")
    assert len(texpipe.read_examples(moved).images) == 3


@pytest.mark.parametrize(
    ("colours", "orientation"),
    [
        (("#ffffff", "#808080"), 1),
        (("#000000", "#ff0000"), 3),
        (("#00ff00", "#00ff00"), 6),
        (("#020202", "#010101"), 1),
    ],
)
def test_the_jobs_read_strokes_of_any_colours_on_a_turned_photograph(tmp_path, colours, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    paths = [save(tmp_path / f"{name}.jpg", HALVES[:, :96], exif=exif) for name in "ab"]
    with open_project(paths, tmp_path / "project") as project:
        project.edit(1, 0, box(0, 0, 96, 96, 2))
        for value, colour in enumerate(colours, 1):
            project.edit(0, 0, box(10 * value, 5, value, 9, value))
            project.set_class(value, colour=colour)
    examples = texpipe.read_examples(project.folder)
    assert [each[:2] for each in examples.legend] == [("Class 1", colours[0]), ("Class 2", colours[1])]
    assert all(np.array_equal(examples.labels[image] + 1, stored(project.folder, image)) for image in (0, 1))


def test_strokes_in_a_stack_reach_the_jobs(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", np.stack([HALVES, HALVES[::-1], HALVES]), imagej=True, metadata={"axes": "ZYX"}
    )
    with open_project([tmp_path / "a.tif"], tmp_path / "project") as project:
        project.edit(0, 1, np.vstack([box(3, 4, 2, 5, 1), box(9, 80, 1, 7, 2)]))
    examples = texpipe.read_examples(tmp_path / "project")
    assert len(examples.images) == 1 and np.array_equal(examples.images[0], HALVES[::-1])
    assert np.array_equal(examples.labels[0] + 1, stored(tmp_path / "project")[1])


def test_a_project_among_its_images_takes_only_new_images(scans):
    for _ in range(2):
        with open_project([scans], scans / "project") as project:
            project.edit(0, 0, box(0, 0, 1, 1, 1))
        save(scans / "project-results/overlays/a.png", HALVES)
        save(scans / "c.png", HALVES)
    assert project.paths == ["../a.png", "../b.png", "../c.png"]


@pytest.mark.parametrize("is_beside", [True, False])
def test_label_maps_open_for_correction_once(scans, is_beside):
    labels = np.full(HALVES.shape, 255, np.uint8)
    labels[5:9, 5:30], labels[50:54, 80:110] = 0, 7
    path = save(scans.parent / "labels/a.png", labels)
    (scans.parent / "classes.csv").write_text("value,name,colour\n0,pore,#ff0000\n7,grain,#00ff00\n255,unlabelled,\n")
    arguments = (
        ([scans.parent], scans.parents[1] / "project") if is_beside else ([scans], scans.parent / "p", path.parent)
    )
    with open_project(*arguments) as project:
        assert [each[:2] for each in project.classes.values()] == [("pore", "#ff0000"), ("grain", "#00ff00")]
        assert np.array_equal(stored(project.folder), np.select([labels == 0, labels == 7], [1, 2]))
        project.edit(0, 0, box(5, 5, 4, 25, 0))
    with open_project(*arguments) as project:
        assert len(project.paths) == 2 and set(stored(project.folder).ravel()) == {0, 2}
    assert np.array_equal(np.asarray(Image.open(path)), labels)


def test_annotations_open_for_correction(scans):
    shapes = [
        {"label": name, "shape_type": "rectangle", "points": [[left, 10], [left + 20, 30]]}
        for name, left in [("brick", 10), ("grass", 80)]
    ]
    (scans / "b.json").write_text(
        json.dumps({"shapes": shapes, "imagePath": "b.png", "imageHeight": 96, "imageWidth": 128})
    )
    with open_project([scans], scans.parent / "project", unlabelled="0") as project:
        found = stored(project.folder, 1)
        assert [project.classes[found[20, x]].name for x in (20, 90)] == ["brick", "grass"]


def test_a_stored_project_opens_with_its_strokes(tmp_path):
    folder = shutil.copytree(REFERENCE / "format3/project", tmp_path / "project")
    with open_project([folder], None) as project:
        assert {value: each.name for value, each in project.classes.items()} == {1: "brick", 2: "grass"}
        counts = {spot[:2]: each.counts[1:3].tolist() for spot, each in project.painted().items()}
        assert counts == {(0, 0): [60, 60], (1, 1): [40, 0]} and project.removed == {3}
    assert texpipe.read_examples(folder).names == ["brick", "grass"]
    (folder / "paint.json").write_text('{"format_version": 99, "id": "x"}')
    assert "newer texpipe" in refused("paint", folder)


def test_mistakes_are_refused(scans, tmp_path):
    assert "-o" in refused("paint", scans)
    assert "no such file" in refused("paint", tmp_path / "typo", "-o", tmp_path / "project")
    assert "neither a project" in refused("paint", scans / "a.png", "-o", scans)
    with open_project([scans], tmp_path / "project") as project:
        assert "is open in another" in refused("paint", project.folder)
        for name in ("class 2", "Unlabelled"):
            with pytest.raises(InputError, match="Choose another"):
                project.set_class(1, name)
        project.edit(0, 0, box(0, 0, 1, 1, 1))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refused("paint", project.folder, "--port", taken.getsockname()[1])
    save(scans / "a.png", HALVES[:50])
    with pytest.raises(InputError, match="no longer has the size"):
        Project(project.folder).shape(0)
    paletted(tmp_path / "theirs.png", np.ones((96, 128)), [[0, 0, 0], [9, 9, 9]])
    (project.folder / "examples.csv").write_text("path,label_map\n../work/scans/b.png,../theirs.png\n")
    assert "outside the project" in refused("paint", project.folder)


def test_coarse_tiles_are_means_and_keep_thin_strokes(tmp_path):
    image = np.random.default_rng(0).integers(300, 400, (64, 4800, 2), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(image, 2, 0), tile=(64, 256), ome=True, metadata={"axes": "CYX"})
    with open_project([tmp_path / "a.tif"], tmp_path / "project") as project:
        project.edit(0, 0, box(33, 4700, 1, 1, 2))
        pyramid = Pyramid(project)
        means = image[..., 1].reshape(4, 16, 300, 16).mean(axis=(1, 3))
        assert np.abs(pyramid.pixels(0, 0, 4, 0, 0, (1,))[..., 0] - means).max() < 1.5
        assert np.argwhere(pyramid.strokes(0, 0, 3, 0, 1)).tolist() == [[33 // 8, 4700 // 8 - 512]]
        assert np.allclose(pyramid.ranges(0), [[300, 300, 399, 399]] * 2, atol=1)


def test_a_draft_learns_from_all_tiles_and_computes_no_features_again(monkeypatch):
    image = np.ma.masked_array(HALVES, np.indices(HALVES.shape)[0] < 4)
    live, (left, right) = LiveSegmenter([image], "none"), np.full((2, 96, 128), -1)
    left[30:70:8, 10:50], right[30:70:8, 78:118] = 3, 7
    live.show("left", image, WHOLE, left)
    assert live.draft() is None
    monkeypatch.setattr(features.Features, "maps", lambda *_: pytest.fail("Features were computed again."))
    live.show("right", image, WHOLE, right)
    labels, shares = live.label(live.draft(), image, WHOLE)
    assert (labels[:4] == -1).all() and not shares[:, :4].any()
    assert (labels[4:] == np.repeat([3, 7], 64)).mean() > 0.9
    live.forget("left")
    assert live.draft() is None


@pytest.mark.parametrize("seed", range(3))
def test_each_class_gets_a_place_where_it_is_in_doubt_and_no_label_is_near(seed):
    def tile(*patches):
        first = np.ones((256, 256), np.float32)
        first[120] = 0.51  # A thin line, as along a border.
        for top, left, share in patches:
            first[top : top + 40, left : left + 40] = share
        return np.stack([first, 1 - first])

    random, is_labelled = np.random.default_rng(seed), np.zeros((256, 256), bool)
    is_labelled[10:50, 10:50] = True
    tiles = {
        "a": worths_in(tile((10, 10, 0.51), (180, 30, 0.1)), is_labelled, random),
        "b": worths_in(tile((30, 190, 0.55), (190, 30, 0.6))[:, :, ::-1], None, random),
        "nodata": worths_in(0 * tile(), None, random),
    }
    found = dict(ranked(tiles, 2, seed))
    assert np.abs(np.subtract(found["a"], (200, 50))).max() <= 26
    assert min(np.abs(np.subtract(found["b"], middle)).max() for middle in [(50, 45), (210, 205)]) <= 26
    assert not ranked({"nodata": tiles["nodata"]}, 2, seed) and not ranked({}, 2, seed)
    shares = np.random.default_rng(0).dirichlet([1] * 4, (5, 6)).transpose(2, 0, 1)
    assert np.allclose(doubt_of(shares), 1 - np.diff(np.sort(shares, axis=0)[-2:], axis=0)[0], atol=1e-6)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Served("-o", tmp_path_factory.mktemp("served") / "sample") as served:
        yield served


def test_the_sample_is_segmented_at_once(server):
    state = server.wait_for(lambda state: state["model"])
    assert [each["name"] for each in state["classes"]] == ["brick", "grass", "gravel"]
    tile = server.request("/api/prediction?image=0&plane=0&row=0&column=0")
    found = np.frombuffer(zlib.decompress(tile.content), np.uint8).reshape(512, 512, 2)[..., 0]
    assert (found == scene(0)[1] + 1).mean() > 0.7


def test_only_the_user_gets_in(server):
    here = f"127.0.0.1:{server.port}"
    listening = [each.laddr for each in psutil.Process(server.process.pid).net_connections() if each.status == "LISTEN"]
    assert listening == [("127.0.0.1", server.port)]
    for path in ("/", "/main.js", "/api/state", "/api/thumbnail?image=0", "/report", "/?token=%C3%A9"):
        assert {server.request(path, authorization=text).status for text in ("", "token ", "token wrong")} == {403}
    cookie = server.request(f"/?token={server.token}", authorization="").headers["set-cookie"]
    assert "HttpOnly" in cookie
    by_cookie = {"authorization": "", "cookie": cookie.split(";")[0]}
    assert server.request("/api/project", **by_cookie).status == 200
    assert server.request("/api/cancel", {}, **by_cookie).status == 403
    assert server.request("/api/cancel", {}, origin=f"http://{here}", **by_cookie).status == 200
    for origin in ("null", "http://127.0.0.1:1", "http://other.invalid"):
        assert server.request("/api/cancel", {}, origin=origin).status == 403
    for host in ("other.invalid", "localhost.other.invalid", f"{here}@other.invalid"):
        assert server.request("/", host=host).status == 403
    assert server.request("/api/cancel", {}, host="localhost:9000", origin="http://localhost:9000").status == 200


def test_bad_requests_change_nothing(server):
    edit = {"project": server.call("project")["id"], "id": "bad", "image": 0, "plane": 0, "runs": [[0, 0, 1, 1, -1]]}
    before = server.call("state")["revision"]
    for change in [
        {"image": 4},
        {"image": -1},
        {"plane": 1},
        {"runs": [[0, 500, 13, 1, -1]]},
        {"runs": [[0, 0, 1, 9, -1]]},
    ]:
        assert server.request("/api/edit", edit | change).status == 400
    assert server.request("/api/edit", edit | {"project": "another"}).status == 503
    assert {server.request("/api/edit", body).status for body in (b"{", b"[]", b"\xff")} == {400}
    assert server.request("/api/edit", b"", content_length="99000000").status == 413
    assert server.request("/api/finish", {"effort": "--help"}).status == 400
    for path in ("/../project.py", "/%2e%2e/project.py", "/examples.csv", "/images/garden-1.png"):
        assert server.request(path).status == 404
    assert server.request("/api/pixels?image=0&plane=0&level=99&row=0&column=0&channels=0").status == 400
    assert server.call("state")["revision"] == before
    assert (
        server.call("edit", edit) == server.call("edit", edit) == {"undoing": [[0, 0, 1, 0, 1]], "revision": before + 1}
    )
