"""The benchmark data sets. Adding one takes an entry here, and a layout if it has a new one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from texpipe.io.manifest import Sample
from texpipe.papers.datasets import layouts

Recipe = Literal["strict", "plain", "outex"]


@dataclass(frozen=True, kw_only=True)
class Source:
    """Files that hold one or more data sets, and what they must be."""

    title: str
    layout: Callable[[Sequence[Path]], list[Sample]]
    names: tuple[str, ...] = ()  # Of its folder or archives in the data folder, as `layouts.plain_name` gives them.
    downloads: Mapping[str, str | None] = field(default_factory=dict)  # URL to checksum.
    home: str = ""
    shipped: tuple[str, ...] = ()  # Files of scikit-image.
    classes: int = 0
    per_class: int = 1
    problems: int = 0
    shape: tuple[int, ...] = ()
    pixel_hash: str = ""


@dataclass(frozen=True)
class TileSet:
    """A classification benchmark: the source's images, cut into squares of side `tile`."""

    source: str
    tile: int

    @property
    def size(self) -> int:
        source = SOURCES[self.source]
        return source.classes * source.per_class * (source.shape[0] // self.tile) * (source.shape[1] // self.tile)


@dataclass(frozen=True)
class ProblemSet:
    """A segmentation benchmark, run as the paper's grey experiment (Table 1) or its Prague one (Table 3)."""

    title: str
    source: str
    experiment: Literal["grey", "prague"]
    problems: int
    colour: bool = False
    generated_size: int = 0  # If the test images are made from the source's photographs.
    tiles_across: int = 1  # If those photographs are stored in tiles.
    recipe: Recipe = "strict"  # How they are made.
    chosen: tuple[int, ...] = ()  # The photographs to draw from, if not all.
    jitter_share: float = 1  # Of the configured jitter.
    first: tuple[int, ...] = ()  # Problems that a small budget takes before the others.

    def numbers(self, count: int) -> list[int]:
        """The problems that a budget of `count` takes."""
        return list(dict.fromkeys([*self.first, *range(1, self.problems + 1)]))[:count]


_USP = "http://scg-turing.ifsc.usp.br/data/bases"
_UIUC = "https://web.archive.org/web/20070829035029/http://www-cvr.ai.uiuc.edu/ponce_grp/data/texture_database"
_PRAGUE = Source(
    title="Prague (colour)",
    layout=layouts.prague,
    names=("praguecolour", "praguecolor"),
    home='the form at https://mosaic.utia.cas.cz/, as "Colour [normal] CL"',
    problems=20,
)

SOURCES = {
    "outex13": Source(
        title="Outex13",
        layout=layouts.outex13,
        names=("outex13", "outextc00013", "outex"),
        downloads={f"{_USP}/Outex.zip": None},
        classes=68,
        per_class=20,
        shape=(128, 128, 3),
        pixel_hash="4de442cd073b62ce556b02c8c577068edeea2b68ea2a661039743a73a07539f6",
    ),
    "curet": Source(
        title="CUReT",
        layout=layouts.curet,
        names=("curet", "curetcol"),
        downloads={"http://www.robots.ox.ac.uk/~vgg/research/texclass/data/curetcol.zip": None},
        classes=61,
        per_class=92,
        shape=(200, 200, 3),
    ),
    "usptex": Source(
        title="USPtex",
        layout=layouts.numbered_tiles,
        names=("usptex",),
        downloads={f"{_USP}/USPtex.zip": None},
        classes=191,
        per_class=12,
        shape=(128, 128, 3),
        pixel_hash="e6c14d35a57a1e5cadda633ef20ce1b1f73f6216d566a031196a30725d64163d",
    ),
    "mbt": Source(
        title="MBT",
        layout=layouts.image_per_class,
        names=("mbt",),
        home="https://multibandtexture.recherche.usherbrooke.ca/",
        classes=154,
        shape=(640, 640, 3),
    ),
    "outex_ss": Source(
        title="Outex_SS_00000",
        layout=layouts.outex_ss,
        names=("outexss", "outexss00000"),
        home="the University of Oulu's Outex collection (no working address is known)",
        problems=100,
    ),
    "uiuc": Source(
        title="UIUC",
        layout=layouts.uiuc,
        names=("uiuc", "uiuctex", "t01t05", "t06t10", "t11t15", "t16t20", "t21t25"),
        downloads={
            f"{_UIUC}/T01-T05.zip": "md5:e622e4708e336d51b3bbd45503618af1",
            f"{_UIUC}/T06-T10.zip": "md5:50ab35564058d3f1d05e6f5d767db5df",
            f"{_UIUC}/T11-T15.zip": "md5:d1c7584aeb0ab1e41c7157c60e84c3ad",
            f"{_UIUC}/T16-T20.zip": "md5:d527ba7d820e1eeaef49f9c07b82aa34",
            f"{_UIUC}/T21-T25.zip": "md5:74a29af10123f2be70ea481e5af3ec36",
        },
        classes=13,
        shape=(480, 640, 1),
    ),
    "prague_colour": _PRAGUE,
    "prague_grey": replace(
        _PRAGUE,
        title="Prague (grey)",
        names=("praguegrey", "praguegray"),
        home=_PRAGUE.home.replace("Colour", "Grayscale"),
    ),
    "embedded": Source(
        title="Embedded",
        layout=layouts.image_per_class,
        shipped=("brick.png", "grass.png", "gravel.png"),
        classes=3,
        shape=(512, 512, 1),
    ),
    "embedded_colour": Source(
        title="Embedded colour",
        layout=layouts.image_per_class,
        shipped=("chelsea.png", "hubble_deep_field.jpg", "ihc.png"),
        classes=3,
    ),
}

TILE_SETS = {
    "outex13": TileSet("outex13", 128),
    "curet": TileSet("curet", 200),
    "usptex": TileSet("usptex", 128),
    "mbt": TileSet("mbt", 160),
    "embedded": TileSet("embedded", 24),
}

_FIXED_CAMERA = 0.4
_PRAGUE_RANGE = (1, 10, 6)  # With 3, 12 and 8 classes.
PROBLEM_SETS = {
    "outex_ss": ProblemSet("Outex", "outex_ss", "grey", 100, jitter_share=_FIXED_CAMERA),
    "outex_stand_in": ProblemSet(
        "Outex (stand-in)",
        "outex13",
        "grey",
        100,
        generated_size=512,
        tiles_across=5,
        jitter_share=_FIXED_CAMERA,
        recipe="outex",
        chosen=(0, 1, 4, 7, 10, 11, 14, 17, 18, 20, 30, 33),  # Fabrics, wood, stone and paper, like Outex_SS's.
    ),
    "uiuc": ProblemSet("UIUC", "uiuc", "grey", 100, generated_size=512),
    "uiuc_plain": ProblemSet(
        "UIUC (plain reading: test and training overlap)", "uiuc", "grey", 100, generated_size=512, recipe="plain"
    ),
    "embedded": ProblemSet("Embedded (stand-in)", "embedded", "grey", 1, generated_size=256),
    "prague_colour": ProblemSet("Prague colour", "prague_colour", "prague", 20, colour=True, first=_PRAGUE_RANGE),
    "prague_grey": ProblemSet(
        "Prague grey (not the paper's edition)", "prague_grey", "prague", 20, first=_PRAGUE_RANGE
    ),
    "outex13_mosaics": ProblemSet(
        "Outex13 colour mosaics (stand-in)",
        "outex13",
        "prague",
        20,
        colour=True,
        generated_size=512,
        tiles_across=5,
        jitter_share=_FIXED_CAMERA,
    ),
    "embedded_colour": ProblemSet(
        "Embedded colour (stand-in)", "embedded_colour", "prague", 1, colour=True, generated_size=256
    ),
}
