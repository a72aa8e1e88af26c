import pytest

import fgvc_dask as fd
from fgvc_dask.recipes import classification, cosegmentation

TEXT = 'base = "paper"\n\n[descriptors.sift]\nstep = 6  # café\n'


@pytest.mark.parametrize(
    "saved",
    [TEXT.encode(), TEXT.encode("utf-8-sig"), TEXT.replace("\n", "\r\n").encode()],
    ids=["plain", "byte order mark", "Windows line ends"],
)
def test_a_file_changes_only_what_it_names(tmp_path, saved):
    (tmp_path / "r.toml").write_bytes(saved)
    recipe, paper = classification.load(tmp_path / "r.toml"), classification.load("paper")
    assert recipe.channels == paper.channels
    assert recipe.descriptors["sift"] == paper.descriptors["sift"].model_copy(update={"step": 6})


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (TEXT.replace("step", "stpe").encode(), "stpe is not a setting here .is step meant"),
        (TEXT.replace("6", "0").encode(), "step: .* not 0"),
        (TEXT.replace("step = 6", "bin_size = 90").encode(), "bin_size is too large"),
        (TEXT.replace('"paper"', "“paper”").encode(), "not valid TOML.*line 1"),
        (TEXT.encode("utf-16"), "save it as UTF-8"),
        (b'base = "papr"', "no recipe papr: choose deep, default, hybrid, paper"),
        (b'base = "paper"\n[[channels]]\nname = "a"\ndescriptor = "b"', "not one of sift"),
        (b'base = "paper"\n[[channels]]\nname = "../a"\ndescriptor = "sift"', "channels.0.name"),
        (
            b'base = "paper"\n[[channels]]\nname = "My channel"\ndescriptor = "sift"',
            r"name takes only lower-case letters, .* not 'My channel'\.$",
        ),
        (b'base = "paper"\n[channels]\nname = "a"', r"channels: it takes a list"),
        (b"[descriptors.sift]\nstep = 6", 'channels is missing .or start with base = "default"'),
        (b'[descriptors.sift]\nkind = "sift"\nbase = "paper"', "above the first"),
        (b'base = "paper"\nstep = 6', "step is not a setting here .it belongs in another"),
        (TEXT.replace("6", "-1").encode(), r"valid: descriptors\.sift\.step: "),
        (TEXT.replace('"paper"', "paper").encode(), "`base = paper`; put text in quotes"),
        (TEXT.replace("step = 6", "mirror = True").encode(), "line 4.* lower case"),
        (TEXT.replace("step = 6", "blur = 0,5").encode(), "numbers like 0.5"),
        (TEXT.replace(" = 6", "\xa0= 6").encode(), "retype its spaces"),
        (TEXT.replace(" = 6", ": 6").encode(), "write name = value"),
        (rb'model = "C:\Users\me"', "Windows path in single quotes"),
    ],
)
def test_a_mistake_is_named_before_any_work(tmp_path, saved, message):
    (tmp_path / "r.toml").write_bytes(saved)
    with pytest.raises(fd.Error, match=message):
        fd.train(tmp_path, tmp_path / "s.zarr", tmp_path / "r.toml")
    assert not (tmp_path / "s.zarr").exists()


def test_the_paper_recipes_are_the_papers():
    channels = classification.load("paper").channels
    found = [(c.projection, c.dimensions, c.components, c.classifier) for c in channels]
    assert found == [(kind, 64, 32, "logistic") for kind in ("pca", "cca", "pcca")]
    assert cosegmentation.load("paper").method == "spinal"


def test_a_penalty_grows_with_the_images_up_to_a_limit():
    channel = classification.load("default").channels[0]
    assert [channel.penalty_for(n) for n in (500, 5000, 10**6)] == pytest.approx([0.05, 0.5, 1])
    assert channel.model_copy(update={"penalty": 0.2}).penalty_for(5000) == 0.2
