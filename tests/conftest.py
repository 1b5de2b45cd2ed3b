import os
import shutil
from pathlib import Path

import fsspec
import pytest
from hypothesis import HealthCheck, settings

import vitkit
from tests.support.endpoint_server import ChatServer
from tests.support.helpers import chat, image, write_json
from tests.support.hub_server import Hub, serving
from vitkit.sources.scenes import write_scenes

settings.register_profile(
    "quick", max_examples=150, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("VITKIT_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("VITKIT_REAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set VITKIT_REAL_DATA to a folder of the public sample files")
    return folder


@pytest.fixture
def mixed():
    """llava.json with text-only, JPEG, PNG, multi-image and interleaved records."""
    records = [chat(f"Text {n}?", f"Plain {n}.", "And then?", "More.", id=f"text-{n}") for n in range(7)]
    for n in range(6):
        texts = "<image>\nWhat?", f"Thing {n}", "Colour?", "Red", "Size?", "Large"
        records.append(chat(*texts, id=n, image=image(f"img/{n}.{'jpg' if n % 2 else 'png'}", seed=n)))
    several = [image("img/a.png", seed=7), image("img/b.jpg", seed=8), image("img/c.webp", seed=9)]
    records.append(chat("<image>\n<image>\n<image>\nCompare.", "Alike.", id="several", image=several))
    records.append(chat("<image>\nThis?", "A", "And <image> here?", "B", "Both?", "C", id="late", image=several[:2]))
    return write_json("llava.json", records)


@pytest.fixture
def shards(mixed):
    vitkit.shard(mixed, shards=3, depth_dist="beta")
    return Path("shards")


@pytest.fixture(scope="session")
def scene_shards(tmp_path_factory):
    """Shared between tests: copy it before changing it."""
    folder = tmp_path_factory.mktemp("scenes")
    vitkit.shard(write_scenes(folder, 60), folder / "shards", depth_dist="beta", shards=2)
    return folder / "shards"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The client reads its settings on import, so commands that use the server run in a new process."""
    with serving(Hub()) as server:
        settings = {"HF_ENDPOINT": server.url, "HF_HUB_DISABLE_XET": "1", "HF_TOKEN": "hf_test"}
        settings |= {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_ETAG_TIMEOUT": "10"}
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def endpoint():
    with serving(ChatServer()) as server:
        yield server


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not browser and not os.environ.get("CI"):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser).new_page()


@pytest.fixture(scope="module")
def s3():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {"ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()), "EC2_METADATA_DISABLED": "true"}
    settings |= {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "DEFAULT_REGION": "us-east-1"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        yield fsspec.filesystem("s3", use_listings_cache=False)
    fsspec.get_filesystem_class("s3").clear_instance_cache()  # its clients know this server's port
    server.stop()
