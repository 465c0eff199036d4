"""Pictures are decoded once, frozen features come first, and fine-tuning keeps what they knew."""

import pickle
import shutil
import sys
import warnings
from collections import Counter

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from skorch.callbacks import Callback
from torch import nn
from torch.nn import functional as F

import skda
from skda.deep._training._net import AdaptationNet
from skda.image import ImageFeatures, PretrainedBackbone, _reader, load_image_folder
from skda.image._crops import N_DRAWS, random_crops
from tests.deep.test_replay import assert_same, both
from tests.support import blobs

SHORT = {"max_steps": 12, "batch_size": 8, "random_state": 0, "precision": "float32"}


@pytest.fixture(autouse=True)
def short_frozen_fit(monkeypatch):
    monkeypatch.setattr("skda.deep._training._frozen._LEAST_STEPS", 60)


@pytest.fixture
def task(folders):
    return *load_image_folder(folders[0]), *load_image_folder(folders[1])


@pytest.fixture
def tiny_transformer(tiny_model, tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 32, "patch_size": 8}
    config = transformers.ViTConfig(num_hidden_layers=1, num_attention_heads=1, **sizes)
    transformers.ViTModel(config).save_pretrained(tmp_path / "vit")
    shutil.copy(tiny_model / "preprocessor_config.json", tmp_path / "vit")
    return tmp_path / "vit"


@pytest.mark.parametrize("kind", [skda.DSANClassifier, skda.DTNClassifier])
def test_a_fit_opens_each_picture_twice_and_fine_tunes_once(kind, tiny_model, task, monkeypatch):
    opened, original = Counter(), Image.open
    monkeypatch.setattr(Image, "open", lambda path: opened.update([path]) or original(path))
    tuned, fit = [], AdaptationNet.fit
    monkeypatch.setattr(
        AdaptationNet,
        "fit",
        lambda net, rows: tuned.append(hasattr(net.module.features, "backbone")) or fit(net, rows),
    )
    Xs, ys, Xt, yt = task
    model = kind(module=PretrainedBackbone(tiny_model), **SHORT).fit(Xs, ys, Xt)
    assert opened == dict.fromkeys([*Xs, *Xt], 2) and tuned == [False, True]
    assert isinstance(model.params_["base_classifier"], skda.ARRLSClassifier)
    assert "taught" in model.history_[0] and "taught" not in model.history_[-1]
    assert model.score(Xt, yt) == 1
    again = kind(**model.params_).fit(Xs, ys, Xt)
    assert_array_equal(again.predict_proba(Xt), model.predict_proba(Xt))


@pytest.mark.parametrize(
    "processor",
    [
        transformers.ConvNextImageProcessorPil(size={"shortest_edge": 32}),
        transformers.CLIPImageProcessorPil(size={"shortest_edge": 36}, crop_size=32),
        transformers.MobileViTImageProcessorPil(size={"shortest_edge": 36}, crop_size=32),
        transformers.EfficientNetImageProcessorPil(size={"height": 32, "width": 24}),
    ],
    ids=lambda processor: type(processor).__name__,
)
def test_bytes_give_the_processors_own_pixels(processor, task):
    expected = processor([Image.open(path).copy() for path in task[0]], return_tensors="pt")
    reader = _reader.PictureReader.of(processor)
    assert reader.decode(task[0]).dtype == np.uint8
    assert_allclose(reader(task[0]), expected["pixel_values"], atol=1e-5)


def test_pictures_of_other_sizes_are_named(task):
    processor = transformers.CLIPImageProcessorPil(size={"shortest_edge": 32}, do_center_crop=False)
    with pytest.raises(ValueError, match="png another size than"):
        _reader.PictureReader.of(processor).decode(task[0])


@given(st.integers(0, 1000))
def test_a_crop_is_a_bilinear_window_of_the_picture(seed):
    generator = torch.Generator().manual_seed(seed)
    pictures = torch.randint(256, (5, 3, 9, 14), dtype=torch.uint8, generator=generator)
    draws = 2 * torch.rand(5, N_DRAWS, generator=generator) - 1
    sides = 0.9 + 0.1 * draws[:, [0, 2]]
    centers = (1 - sides) * draws[:, [1, 3]]
    sides[:, 0] *= -draws[:, 4].sign()
    theta = torch.cat([torch.diag_embed(sides), centers[:, :, None]], dim=2)
    grid = F.affine_grid(theta, list(pictures.shape), align_corners=True)
    expected = F.grid_sample(pictures.float(), grid, align_corners=True)
    assert_allclose(random_crops(pictures, draws).float(), expected, atol=2)


def test_only_training_batches_are_augmented(tiny_model, task):
    augmenting, plain = (PretrainedBackbone(tiny_model, augment=a)._reader for a in (True, False))
    pictures, draws = torch.from_numpy(plain.decode(task[0])), torch.rand(len(task[0]), N_DRAWS)
    assert torch.equal(augmenting.inputs(pictures), plain.inputs(pictures, draws))
    assert not torch.equal(augmenting.inputs(pictures), augmenting.inputs(pictures, draws))


def test_pictures_in_a_memory_map_give_the_same_fit(tiny_model, task, monkeypatch):
    Xs, ys, Xt, _ = task
    model = skda.DTNClassifier(module=PretrainedBackbone(tiny_model), **SHORT)
    expected = clone(model).fit(Xs, ys, Xt).predict_proba(Xt)
    monkeypatch.setattr(_reader, "_PART_OF_MEMORY", 0)
    monkeypatch.setattr(_reader, "_PICTURES_OF_A_JOB", 5)
    monkeypatch.setattr(_reader, "_PICTURES_IN_CACHE", 3)
    monkeypatch.setattr("skda.deep._data._rows._MAX_RESIDENT_BYTES", 0)
    assert isinstance(model.module._reader.decode(Xs), np.memmap)
    assert_array_equal(model.fit(Xs, ys, Xt).predict_proba(Xt), expected)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: type("Usage", (), {"free": 9}))
    with pytest.raises(MemoryError, match="24 decoded pictures.*TMPDIR"):
        model.fit(Xs, ys, Xt)


@pytest.mark.parametrize("kind", [skda.DSANClassifier, skda.DTNClassifier])
@pytest.mark.parametrize("folder", ["tiny_model", "tiny_transformer"])
def test_a_backbones_step_is_replayed(kind, folder, task, graphs, request):
    Xs, ys, Xt, yt = task
    backbone = PretrainedBackbone(request.getfixturevalue(folder), bottleneck=8)
    model = kind(module=backbone, **SHORT | {"max_steps": 24, "precision": "bfloat16"})
    assert_same(*both(model, Xs, ys, Xt, X_target_labeled=Xt[:2], y_target_labeled=yt[:2]))
    assert graphs.n_replays > 60


class Rates(Callback):
    def on_epoch_end(self, net, **kwargs):
        self.found = [group["initial_lr"] for group in net.optimizer_.param_groups]


def rates(module, rows, **params):
    model = skda.DSANClassifier(module=module, callbacks=[Rates()], **SHORT | {"max_steps": 1})
    with warnings.catch_warnings(action="ignore"):
        model.set_params(**params).fit(*rows[:3])
        again = skda.DSANClassifier(**model.params_ | {"callbacks": [Rates()]}).fit(*rows[:3])
    assert again.callbacks[0].found == model.callbacks[0].found
    return pytest.approx(model.callbacks[0].found)


def test_the_rate_suits_the_backbone(tiny_model, tiny_transformer, task):
    resnet, transformer = map(PretrainedBackbone, (tiny_model, tiny_transformer))
    assert rates(resnet, task) == [2e-4, 0.05]
    assert rates(transformer, task) == [2e-5, 0.05]
    assert rates(resnet, task, optimizer="adamw") == [2e-5, 1e-3]
    assert rates(resnet, task, preset="paper") == [2e-4, 0.01]
    assert rates(transformer, task, lr=0.5) == [2e-4, 0.5]
    assert rates(PretrainedBackbone(tiny_transformer, lr_factor=0.1), task, lr=0.2) == [0.02, 0.2]


class Encoded(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"hidden_size": 8, "intermediate_size": 8, "vocab_size": 3}
        config = transformers.BertConfig(num_hidden_layers=1, num_attention_heads=1, **sizes)
        self.encoder = transformers.BertModel(config)

    def forward(self, ids):
        return self.encoder(ids).last_hidden_state.mean(1)


def test_only_a_transformers_gradients_are_limited_to_its_weights(
    tiny_model, tiny_transformer, task
):
    def longest(folder, **params):
        """The greatest ratio of a gradient's length to that of its weights."""
        ratios = []

        class Watch(Callback):
            def on_grad_computed(self, net, named_parameters, **kwargs):
                for name, p in named_parameters:
                    if "backbone" in name and p.grad is not None:
                        ratios.append(float(p.grad.norm() / p.detach().norm().clamp_min(0.1)))

        module = PretrainedBackbone(folder, **params)
        skda.DANClassifier(module=module, lam=1e3, callbacks=[Watch()], **SHORT).fit(*task[:3])
        return max(ratios)

    assert longest(tiny_transformer) == pytest.approx(1, abs=1e-4)
    assert longest(tiny_transformer, lr_factor=4e-4) > 2
    assert longest(tiny_model) > 2


def test_a_hugging_face_model_in_a_users_module_gets_the_gentle_rate():
    y = blobs()[1]
    rows = np.c_[y, y], y, np.c_[y, y]
    assert rates(Encoded(), rows) == [2e-5, 1e-3]
    assert rates(Encoded(), rows, lr=0.01) == [0.01]
    assert rates(nn.EmbeddingBag(3, 4), rows) == [1e-3]


def test_the_papers_preset_has_its_steps_and_no_teacher(tiny_model, task):
    class Stop(Callback):
        def on_train_begin(self, net, **kwargs):
            raise StopIteration(sum(net.recipe.rounds), net.recipe.taught_labels is not None)

    for preset, expected in ("paper", (2000, False)), ("default", (600, True)):
        model = skda.DSANClassifier(module=PretrainedBackbone(tiny_model), callbacks=[Stop()])
        with pytest.raises(StopIteration) as stopped:
            model.set_params(preset=preset).fit(*task[:3])
        assert stopped.value.args == expected


class Ruin(Callback):
    def on_train_end(self, net, **kwargs):
        for weights in net.module_.features.backbone.parameters():
            weights.detach().zero_()


@pytest.mark.parametrize(
    "kind", [skda.DSANClassifier, skda.SourceOnlyClassifier, skda.SourceOnlyRegressor]
)
def test_a_fit_never_ends_below_the_frozen_model(kind, tiny_model, task):
    Xs, ys, Xt, _ = task
    y = 1.0 * (ys == "red")
    model = kind(module=PretrainedBackbone(tiny_model), **SHORT)
    with warnings.catch_warnings(action="error", category=UserWarning):
        sound = clone(model).fit(Xs, y, Xt)
    with pytest.warns(skda.FallbackWarning, match="keeps the frozen backbone") as caught:
        model.set_params(callbacks=[Ruin()]).fit(Xs, y, Xt)
    assert len(caught) == 1 and getattr(model, "adaptation_", 0) == 0
    assert min(model.score(Xs, y), sound.score(Xs, y)) > 0.8
    kept = model.net_.module_.features.backbone.state_dict()
    assert all(torch.equal(kept[k], v) for k, v in model.module.backbone.state_dict().items())


def test_a_base_classifier_gets_the_frozen_features(tiny_model, task):
    seen = []

    class Spy(DummyClassifier):
        def predict(self, X):
            seen.append(X)
            return super().predict(X)

    Xs, ys, Xt, _ = task
    expected = ImageFeatures(tiny_model, cache=None).fit_transform(Xt)
    for preset in "default", "paper":
        model = skda.DSANClassifier(module=PretrainedBackbone(tiny_model), preset=preset, **SHORT)
        with warnings.catch_warnings(action="ignore"):
            model.set_params(base_classifier=Spy()).fit(Xs, ys, Xt)
        assert_allclose(seen.pop(), expected, atol=1e-4)


def save_timm_config(folder):
    folder.mkdir()
    settings = '{"input_size": [3, 32, 32], "crop_pct": 0.875, "num_classes": 2}'
    text = f'{{"architecture": "resnet10t", "num_classes": 2, "pretrained_cfg": {settings}}}'
    (folder / "config.json").write_text(text)
    return folder


@pytest.mark.skipif("timm" in sys.modules or transformers.is_timm_available(), reason="has timm")
def test_without_timm_the_error_says_what_to_install(tmp_path):
    with pytest.raises(ImportError, match="one of timm's. Run: pip install timm"):
        PretrainedBackbone(save_timm_config(tmp_path / "timm"))


def test_timms_models_load_and_agree_with_timm(task, tmp_path):
    timm = pytest.importorskip("timm")
    from safetensors.torch import save_file

    folder, (Xs, ys, Xt, _) = save_timm_config(tmp_path / "timm"), task
    network = timm.create_model("resnet10t", num_classes=2).eval()
    save_file(network.state_dict(), folder / "model.safetensors")
    transform = timm.data.create_transform((3, 32, 32), crop_pct=0.875, interpolation="bicubic")
    pixels = torch.stack([transform(Image.open(path)) for path in Xs])
    expected = network.forward_head(network.forward_features(pixels), pre_logits=True).detach()
    step = pickle.loads(pickle.dumps(ImageFeatures(folder, cache=None).fit(Xs)))
    assert_allclose(step.transform(Xs), expected, atol=1e-4)
    model = skda.DSANClassifier(module=PretrainedBackbone(folder), **SHORT).fit(Xs, ys, Xt)
    assert model.module.is_convolutional and model.score(Xs, ys) > 0.9
