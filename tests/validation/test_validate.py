import json
import math
import shutil
from pathlib import Path

import peft
import pytest
import torch
import transformers
from PIL import Image
from xxhash import xxh3_128_hexdigest

import vitkit
from tests.support import zoo
from tests.support.helpers import chat, cli, image, kinds, process, write_json
from tests.support.models import ON_ROWS, SMOLVLM, TYPICAL, saved
from vitkit import VitkitError
from vitkit.models import attention, layers, trie
from vitkit.shards.read import Shards
from vitkit.validation.holdout import divide
from vitkit.validation.turn_scores import TurnScore, by_depth


def failed(report):
    assert report.passed == all(check.passed for check in report.checks)
    return {check.name: check.detail for check in report.checks if not check.passed}


def tamper(shards, change, *, fix_checksum=True):
    """Change the first shard that `change` affects, as if it had been written so."""
    manifest = json.loads((shards / "manifest.json").read_text())
    for entry in manifest["splits"]["train"]["shards"]:
        data = (shards / entry["path"]).read_bytes()
        if (changed := change(data)) != data:
            (shards / entry["path"]).write_bytes(changed)
            if fix_checksum:
                entry |= {"bytes": len(changed), "xxh3_128": xxh3_128_hexdigest(changed)}
            write_json(shards / "manifest.json", manifest)
            return entry["path"]
    raise AssertionError("nothing was changed")


def test_a_changed_byte_fails_the_checksum(shards):
    assert vitkit.validate().passed
    path = tamper(shards, lambda data: data.replace(b"Plain", b"Plane"), fix_checksum=False)
    assert failed(vitkit.validate()).keys() == {"checksums"}
    assert f"{path} fails its checksum; sample train_" in failed(vitkit.validate())["checksums"]


def test_a_tar_cut_at_a_member_boundary_is_named(shards):
    path = tamper(shards, lambda data: data[: data.index(b"train_000000003.json")])
    problems = failed(vitkit.validate())
    assert problems.keys() == {"counts", "webdataset"} and all(path in detail for detail in problems.values())


@pytest.mark.parametrize(
    ("old", "new", "check"),
    [
        (b'"follows":-1', b'"follows":""', "schema"),
        (b'"follows":0,', b'"follows":9,', "schema"),
        (b"IDATx", b"IDATy", "images"),
        (b"0000444\0", b"0000445\0", "webdataset"),
    ],
)
def test_each_integrity_check_sees_its_fault(shards, old, new, check):
    tamper(shards, lambda data: data.replace(old, new))
    assert failed(vitkit.validate()).keys() - {"counts", "checksums"} == {check}


def test_the_card_stray_shards_and_missing_files(shards):
    tar = next(shards.glob("data/*0.tar"))
    shutil.copy(tar, str(tar).replace("00000.tar", "00009.tar"))
    (shards / "README.md").write_text((shards / "README.md").read_text().replace("0.png", "0.gif"))
    assert failed(vitkit.validate()).keys() == {"card", "counts"}
    for path in (tar, next(shards.glob("index/*"))):
        path.unlink()
        assert "missing" in failed(vitkit.validate())["checksums"]


def test_blank_images_and_boxes_are_counted_outside_the_verdict():
    Image.new("RGB", (400, 400), "white").save("blank.jpg")
    records = [
        chat("<image>\nQ", "A", image="blank.jpg"),
        chat("<image>\nQ", "[0.1, 0.2, 0.5, 0.9]", image=image("a.png")),
    ]
    vitkit.shard(write_json("a.json", records), "odd # {name}")
    report = vitkit.validate("odd # {name}")
    assert (report.passed, kinds(report)) == (True, {"blank-image": 1, "box-coordinates": 1})


@pytest.mark.parametrize("seed", range(3))
def test_good_data_passes(shards, seed):
    report = vitkit.validate(train_steps=1 + 4 * seed, seed=seed, device="cpu")
    assert (failed(report), len(report.training.losses)) == ({}, 1 + 4 * seed)


@pytest.mark.parametrize(
    "record", [chat("Q", "A"), chat("Q " * 4000, "长" * 9000), chat("<image>", "<end>", image="a.png", system="S")]
)
def test_one_awkward_record_passes(record):
    image("a.png", size=(1, 300))
    vitkit.shard(write_json("a.json", [record]))
    report = vitkit.validate(train_steps=3, device="cpu")
    assert (failed(report), report.training.scores) == ({}, [])


def test_the_scores_show_learning_and_the_model_can_be_kept(scene_shards):
    report = vitkit.validate(scene_shards, train_steps=40, save="tiny", device="cpu")
    overall, *depths = report.training.scores
    assert overall.loss_after < overall.loss_before / 2 and overall.accuracy_after > 40
    assert sum(score.tokens for score in depths) == overall.tokens and len(depths) > 2
    assert overall.visual_contribution.low < overall.visual_contribution.mean < overall.visual_contribution.high
    assert vitkit.validate(scene_shards, model="tiny").preflight == report.preflight


def test_visual_contribution_is_per_answer_token():
    seen = [TurnScore(0, 0, 0, 2, 1.0, 2), TurnScore(1, 0, 0, 2, 3.0, 0)]
    mismatched = [TurnScore(0, 0, 0, 2, 3.0, 0), TurnScore(1, 0, 0, 2, 7.0, 0)]
    gain = by_depth(seen, seen, mismatched)[0].visual_contribution
    assert (gain.low, gain.mean, gain.high) == (1.0, 1.5, 2.0)


def test_held_out_images_are_never_trained_on():
    records = [chat("<image>\nQ", "A", image=image(f"{n}.png", seed=n % 10)) for n in range(50)]
    vitkit.shard(write_json("a.json", records))
    shards = Shards("shards")
    train, held_out = ({shards[n].images[0] for n in side} for side in divide(shards, 100, 3, seed=0))
    assert train and held_out and not train & held_out


def test_shifted_labels_fail(shards, monkeypatch):
    add = trie.Trie.add
    monkeypatch.setattr(trie.Trie, "add", lambda self, turns, tokens, answer: add(self, turns, tokens, answer - 1))
    assert failed(vitkit.validate(train_steps=2)).keys() == {"labels"}


@pytest.mark.parametrize("fault", ["mask", "positions"])
def test_a_wrong_layout_fails(shards, monkeypatch, fault):
    if fault == "mask":
        monkeypatch.setattr(attention.Rule, "sees", lambda _, query, key: key <= query)
    else:
        monkeypatch.setattr(layers.TreeLayers, "positions", lambda *found: torch.arange(len(found[-1]))[None])
    assert failed(vitkit.validate(train_steps=2, device="cpu")).keys() == {"tree logits"}


@pytest.mark.parametrize(("weight", "detail"), [(None, "does not fall"), (math.nan, "is not finite")])
def test_a_loss_that_stays_or_explodes_fails(shards, monkeypatch, weight, detail):
    def step(optimizer):
        if weight:
            optimizer.param_groups[0]["params"][-1].data.fill_(weight)

    monkeypatch.setattr(torch.optim.AdamW, "step", step)
    result = cli("validate", "--train-steps", 3, "--json")
    [check] = (check for check in json.loads(result.stdout)["checks"] if not check["passed"])
    assert (result.exit_code, check["name"], detail in check["detail"]) == (1, "loss", True)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_an_error(shards):
    with pytest.raises(VitkitError, match="no such GPU"):
        vitkit.validate(train_steps=1, device="cuda")


@pytest.mark.parametrize("name", TYPICAL)
def test_lora_smoke_train(name, shards):
    report = vitkit.validate(model=saved(name), train_steps=3, save="adapter", device="cpu")
    assert failed(report) == {} and any("on trees" in check.detail for check in report.checks) == (name not in ON_ROWS)
    adapted = peft.PeftModel.from_pretrained(
        transformers.AutoModelForImageTextToText.from_pretrained("model"), "adapter"
    )
    changed = {key: bool(value.any()) for key, value in adapted.state_dict().items() if "lora_B" in key}
    changed = {key: value for key, value in changed.items() if "indexer" not in key}  # choosing has no gradient
    assert all(changed.values()) and changed and not any("vis" in key for key in changed)


def test_preflight_counts_what_the_collator_produces(shards):
    found = vitkit.validate(model=saved("qwen2_vl"), max_length=50).preflight
    model, processor = zoo.build("qwen2_vl")
    collator = vitkit.TreeCollator(processor, model, max_length=50)
    with pytest.warns(UserWarning, match="do not fit"):
        batch = collator(list(vitkit.open_shards(shards)))
    assert found.lost_turns and found.tokens
    assert found.tokens == (batch["input_ids"] != processor.tokenizer.pad_token_id).sum()
    assert found.image_tokens == (batch["input_ids"] == processor.image_token_id).sum()
    assert found.answer_tokens == (batch["labels"] != -100).sum()


@pytest.mark.parametrize("name", ["qwen2_vl", "llava"])
def test_a_refused_image_and_a_lost_turn_are_named_before_step_one(name):
    records = [chat("<image>\nQ", "A", image=image("thin.png", size=(1, 300))), chat("Q", "long " * 99)]
    vitkit.shard(write_json("a.json", records))
    report = vitkit.validate(model=saved(name), train_steps=1, max_length=50)
    problems = failed(report)
    assert ("a.json:1" in problems["processor"], "a.json:2" in problems["length"], report.training) == (
        True,
        True,
        None,
    )


def test_save_refuses_a_folder_of_someone_elses(shards):
    Path("mine").mkdir()
    Path("mine/config.json").write_text("{}")
    with pytest.raises(VitkitError, match="not as vitkit wrote it"):
        vitkit.validate(train_steps=1, save="mine")


@pytest.mark.download
def test_real_smolvlm_passes_the_preflight(shards):
    result = cli("validate", "--model", SMOLVLM, "--image-option", "do_image_splitting=false")
    assert (result.exit_code, "⟦ " in result.stderr, "<end_of_utterance>⟧" in result.stderr) == (0, True, True)


def test_the_stock_read_leaves_the_callers_imports_alone(shards):
    program = (
        "import sys, vitkit; assert vitkit.validate(workers=1).passed; print('torch' in sys.modules); import torch"
    )
    result = process("-c", program)
    assert (result.returncode, result.stdout) == (0, "False\n")


@pytest.mark.parametrize("options", [{"size": "x"}, {"patch_size": 14}])
def test_an_image_option_that_does_not_fit_is_an_error(options, shards):
    with pytest.raises(VitkitError, match="refuses"):
        vitkit.validate(model=saved("qwen2_5_vl"), image_options=options, train_steps=1, device="cpu")


def test_an_answer_that_the_template_cuts_fails():
    vitkit.shard(write_json("a.json", [chat("Q", "Lost <think>x</think> y"), chat("Q", "<think>x</think>y")]))
    assert failed(vitkit.validate(model=saved("qwen3_5")))["labels"].count("a.json:") == 1
