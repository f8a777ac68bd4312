import io
import struct
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from helpers import TEXTURES, read_rows, refused, save, succeed
from scipy import ndimage

from texpipe import InputError
from texpipe.io.images import encode_image
from texpipe.io.manifest import Sample
from texpipe.papers.datasets import archives
from texpipe.papers.datasets.benchmarks import cut_tiles, index_source, photographs, read_images
from texpipe.papers.datasets.registry import PROBLEM_SETS, SOURCES, TILE_SETS
from texpipe.papers.datasets.retrieval import cached_path, download, locate
from texpipe.papers.ewt.cuts import OUTEX_DEGREES, outex_places
from texpipe.papers.ewt.problems import generate_problem, load_problem


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def index(name, folder, **changes):
    return index_source(replace(SOURCES[name], **changes), locate(name, folder), folder.parent / "scratch")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A loopback server of the bodies in `server.files`; other paths give 404."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = httpd.files.get(self.path.removesuffix("-cut"))
            if body is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if self.path.endswith("-cut") else body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.files = {"/a.zip": zipped({"a.txt": "x" * 999}), "/page.zip": b"<html>Moved</html>"}
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("TEXPIPE_OFFLINE", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        yield httpd
        httpd.shutdown()


def test_a_download_is_cached_and_then_found(server, folder):
    url = f"{server.url}/a.zip"
    assert locate("mbt", folder, [url]) == []
    assert download(url, None).read_bytes() == server.files["/a.zip"]
    assert locate("mbt", folder, [url]) == [cached_path(url)]


@pytest.mark.parametrize(
    ("path", "checksum", "message"),
    [
        ("/gone.zip", None, "404"),
        ("/page.zip", None, "error page"),
        ("/a.zip-cut", None, "IncompleteRead"),
        ("/a.zip", "md5:" + "0" * 32, "MD5"),
    ],
)
def test_a_failed_download_leaves_nothing(server, path, checksum, message):
    with pytest.raises(InputError, match=message):
        download(server.url + path, checksum)
    assert not list(cached_path("").parent.iterdir())


def test_offline_forbids_downloads(server, monkeypatch):
    monkeypatch.setenv("TEXPIPE_OFFLINE", "1")
    with pytest.raises(InputError, match="TEXPIPE_OFFLINE"):
        download(f"{server.url}/a.zip", None)


def test_the_workflow_downloads_what_it_can_and_goes_on_without_the_rest(server, tmp_path):
    photograph = encode_image(np.resize(TEXTURES["grass"], (480, 640)), "JPEG")
    server.files["/uiuc.zip"] = zipped({f"T{number:02}_x/T{number:02}_10.jpg": photograph for number in range(1, 26)})
    # Every source is pointed at the loopback server, so that no default address is tried.
    paths = dict.fromkeys(SOURCES, "/gone.zip") | {"uiuc": "/uiuc.zip", "outex13": "/a.zip"}
    options = [part for name, path in paths.items() for part in ("--set", f"data.sources.{name}={server.url}{path}")]
    options += [
        "-o",
        tmp_path / "out",
        "--set",
        "ewt.budget=smoke",
        "--set",
        "ewt.networks=fcnt",
        "--set",
        "ewt.inputs=pixels",
        "--set",
        "ewt.baselines=[]",
    ]
    succeed("reproduce", "ewt_table1", *options)
    rows = read_rows(tmp_path / "out/tables/ewt_table1.csv")
    assert {("UIUC", "computed"), ("Outex", "not run")} <= {(row["dataset"], row["source"]) for row in rows}
    assert "expected 68 classes" in refused("reproduce", "outex13", *options)


def test_curet_layout(folder):
    tile = encode_image(np.zeros((200, 200, 3), np.uint8), "PNG")
    members = {f"curetcol/sample{c:02}/{c:02}-{i:03}.png": tile for c in range(1, 62) for i in range(92)}
    (folder / "curetcol.zip").write_bytes(zipped(members | {"__MACOSX/curetcol/sample01/._a.png": b""}))
    samples = index("curet", folder)
    assert len(samples) == TILE_SETS["curet"].size == 5612
    assert (samples[91].label, samples[92].label) == ("sample01", "sample02")


def test_mbt_layout_and_cropping(folder):
    quilt = np.kron(np.arange(16).reshape(4, 4, 1), np.ones((160, 160, 3))).astype(np.uint8)
    save(folder / "one.TIF", quilt, compression="tiff_lzw")
    with tarfile.open(folder / "MBT.tar.gz", "w:gz", dereference=True) as archive:
        for number in range(154):
            archive.add(folder / "one.TIF", f"MBT/Dz{number}.TIF")
    samples = index("mbt", folder)
    assert len({sample.label for sample in samples}) == 154 and TILE_SETS["mbt"].size == 2464
    tiles = cut_tiles(read_images(SOURCES["mbt"], samples[:1], True)[0], 160)
    assert tiles.mean(axis=(1, 2, 3)).tolist() == list(range(16))


def test_official_outex_layout_among_other_suites(folder):
    names = [
        f"{suite}/images/{number:06}.bmp" for suite in ("Outex_TC_00010", "Outex-TC-00013") for number in range(40)
    ]
    (folder / "Outex.zip").write_bytes(zipped(dict.fromkeys(names, b"")))
    samples = index("outex13", folder, classes=2)
    assert [sample.label for sample in samples] == ["c001"] * 20 + ["c002"] * 20
    with pytest.raises(InputError, match="expected 68 classes of 20 images, but found 40"):
        index("outex13", folder)


def test_outex_ss_layout_of_sun_rasters(folder):
    def raster(path, pixels):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            struct.pack(">8I", 0x59A66A95, *pixels.shape[::-1], 8, pixels.size, 1, 0, 0) + pixels.tobytes()
        )

    truth = np.arange(64, dtype=np.uint8).reshape(8, 8) % 5
    raster(folder / "Outex_SS_00000/ground_truth.ras", truth * 50 + 1)
    for problem in range(2):
        raster(folder / f"Outex_SS_00000/{problem:03}/problem.ras", truth + problem)
        for texture in range(5):
            raster(
                folder / f"Outex_SS_00000/{problem:03}/train_0{texture + 1}.ras",
                np.full((4, 4), 10 * problem + texture, np.uint8),
            )
    loaded = load_problem(PROBLEM_SETS["outex_ss"], SOURCES["outex_ss"], index("outex_ss", folder, problems=2), 2)
    assert np.array_equal(loaded.truth, truth) and np.array_equal(loaded.image, truth + 1)
    assert [texture[0, 0] for texture in loaded.textures] == [10, 11, 12, 13, 14]


def test_sizes_and_hashes_are_checked(tmp_path):
    right, small = (
        Sample(str(save(tmp_path / f"{side}.png", np.zeros((side, side, 3), np.uint8)))) for side in (128, 64)
    )
    with pytest.raises(InputError, match="differ from the published"):
        read_images(SOURCES["usptex"], [right], check_hash=True)
    with pytest.raises(InputError, match=r"64\.png: expected"):
        read_images(SOURCES["usptex"], [right, small], check_hash=False)


@pytest.mark.parametrize(
    ("member", "message"), [("../outside.txt", "outside the folder"), ("large.txt", "past the limit")]
)
@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_unsafe_archives_are_refused_before_unpacking(tmp_path, monkeypatch, member, message, kind):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 100)
    path = tmp_path / "a"
    path.write_bytes(zipped({member: b"x" * 101}))
    if kind == "tar":
        entry = tarfile.TarInfo(member)
        entry.size = 101
        with tarfile.open(path, "w") as archive:
            archive.addfile(entry, io.BytesIO(b"x" * 101))
    with pytest.raises(InputError, match=message):
        archives.unpack(path, tmp_path / "inside")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("number", [1, 2, 100])
def test_generated_problems_share_no_pixel_with_their_training_textures(number):
    area = 480 * 640
    problem = generate_problem(list(np.arange(13 * area).reshape(13, 480, 640)), number)
    assert not np.isin(problem.image, problem.textures).any()
    origins = np.array([texture[0, 0] // area for texture in problem.textures])
    assert len(set(origins)) == 5 and np.array_equal(problem.image // area, origins[problem.truth])


def test_the_plain_reading_trains_on_the_middle_and_tests_on_all_of_a_photograph():
    numbered = np.arange(13 * 480 * 640).reshape(13, 480, 640)
    problem = generate_problem(list(numbered), 1, recipe="plain")
    assert all(np.array_equal(each, numbered[each[0, 0] // (480 * 640), 112:368, 192:448]) for each in problem.textures)
    assert 0.2 < np.isin(problem.image, problem.textures).mean() < 0.8


@pytest.mark.parametrize("degrees", OUTEX_DEGREES)
def test_the_outex_stand_in_cuts_its_squares_apart_and_inside_the_photograph(degrees):
    covered = np.zeros((2, 512, 640), bool)
    for own, place in zip(covered, outex_places((512, 640), 260, np.radians(degrees)), strict=True):
        assert place.round().min() == 0 or tuple(place.round().max(axis=(1, 2))) == (511, 639)
        own[*place.round().astype(int)] = True
    assert not (ndimage.binary_dilation(covered[0], iterations=4) & covered[1]).any()


def test_the_outex_stand_in_is_grey_level_and_unevenly_lit():
    problem = generate_problem(
        [np.full((512, 640, 3), level, np.uint8) for level in range(40, 90, 10)], 1, 512, "outex"
    )
    assert problem.image.shape == (512, 512) and {each.shape for each in problem.textures} == {(256, 256)}
    assert all(abs(each.mean() - 128) < 1 and 30 < np.ptp(each) < 50 for each in problem.textures)


def test_real_outex13_tiles_join_into_photographs(data, tmp_path):
    samples = index_source(SOURCES["outex13"], locate("outex13", data), tmp_path)
    whole = np.stack(photographs(read_images(SOURCES["outex13"], samples, True), samples, 5)).astype(np.float32)
    across_seam, within = (np.abs(whole[:, row] - whole[:, row - 1]).mean() for row in (128, 100))
    assert whole.shape == (68, 512, 640, 3) and across_seam < 1.1 * within


def test_real_prague_problems_and_editions(data, tmp_path):
    samples = index_source(SOURCES["prague_grey"], locate("prague_grey", data), tmp_path)
    sizes = [
        len(load_problem(PROBLEM_SETS["prague_grey"], SOURCES["prague_grey"], samples, n).textures)
        for n in PROBLEM_SETS["prague_grey"].numbers(3)
    ]
    assert sizes == [3, 12, 8]
    with pytest.raises(InputError, match="colour edition"):
        load_problem(PROBLEM_SETS["prague_colour"], SOURCES["prague_colour"], samples, 1)
