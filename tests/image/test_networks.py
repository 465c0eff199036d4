import pickle
import shutil

import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from skorch.callbacks import Callback

import skda
from skda.image import ImageFeatures, PretrainedBackbone, _reader, load_image_folder
from skda.model_selection import make_target_scorer
from tests.memory import peak_of


@pytest.fixture
def decoded(monkeypatch):
    paths, original = [], _reader.open_picture
    monkeypatch.setattr(_reader, "open_picture", lambda p, *w: paths.append(p) or original(p, *w))
    return paths


def test_features_are_the_models_own(tiny_model, folders, capsys):
    X, _ = load_image_folder(folders[0])
    capsys.readouterr()
    found = ImageFeatures(tiny_model, cache=None, batch_size=5).fit_transform(X)
    assert capsys.readouterr() == ("", "")
    # Where torchvision is installed it is the default, and it resizes a little differently.
    processor = transformers.AutoImageProcessor.from_pretrained(tiny_model, backend="pil")
    pixels = processor([Image.open(path).copy() for path in X], return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(tiny_model)(**pixels).pooler_output
    assert_allclose(found, expected.flatten(1).detach(), atol=1e-5)


def test_a_vit_without_a_pooler_gives_its_class_token(tiny_model, folders, tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 32, "patch_size": 8}
    config = transformers.ViTConfig(num_hidden_layers=1, num_attention_heads=1, **sizes)
    model = transformers.ViTForImageClassification(config).eval()
    model.save_pretrained(tmp_path / "vit")
    shutil.copy(tiny_model / "preprocessor_config.json", tmp_path / "vit")
    X, _ = load_image_folder(folders[0])
    step = pickle.loads(pickle.dumps(ImageFeatures(tmp_path / "vit", cache=None).fit(X)))
    expected = model.vit(step._reader_(X)).last_hidden_state[:, 0].detach()
    assert_allclose(step.transform(X), expected, atol=1e-5)


def test_a_search_extracts_each_picture_once(tiny_model, folders, tmp_path, decoded):
    (Xs, ys), (Xt, yt) = map(load_image_folder, folders)
    model = skda.make_pipeline(ImageFeatures(tiny_model, cache=tmp_path), skda.ARRLSClassifier())
    grid = {"arrlsclassifier__lam": [1, 10]}
    search = GridSearchCV(model, grid, scoring=make_target_scorer(Xt), cv=2, error_score="raise")
    assert search.fit(Xs, ys, X_target=Xt).best_estimator_.score(Xt, yt) == 1
    assert sorted(decoded) == sorted([*Xs, *Xt])
    shutil.copy(Xt[-1], Xt[0])
    assert search.predict(Xt)[0] == yt[-1] != yt[0]


def test_a_saved_model_needs_neither_its_folder_nor_the_hub(tiny_model, folders, tmp_path):
    (Xs, ys), (Xt, _) = map(load_image_folder, folders)
    folder = shutil.copytree(tiny_model, tmp_path / "copy")
    models = [
        skda.make_pipeline(ImageFeatures(folder, cache=None), skda.SPLClassifier()),
        skda.DTNClassifier(module=PretrainedBackbone(folder), max_steps=3, batch_size=8),
    ]
    saved = [pickle.dumps(model.fit(Xs, ys, X_target=Xt)) for model in models]
    shutil.rmtree(folder)
    for model, data in zip(models, saved, strict=True):
        assert_allclose(pickle.loads(data).predict_proba(Xt), model.predict_proba(Xt), atol=1e-5)


class Groups(Callback):
    def on_epoch_end(self, net, **kwargs):
        self.rates_ = [group["initial_lr"] for group in net.optimizer_.param_groups]
        self.kind_, self.size_ = type(net.optimizer_), net.batch_size


@pytest.mark.slow
def test_fine_tuning(tiny_model, folders):
    (Xs, ys), (Xt, yt) = map(load_image_folder, folders)
    backbone = PretrainedBackbone(tiny_model, bottleneck=12, freeze="backbone.model.embedder")
    groups, layers = Groups(), ["backbone", "bottleneck"]
    model = skda.DSANClassifier(
        module=backbone, adapt_layers=layers, max_steps=40, callbacks=[groups], random_state=0
    )
    assert model.fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.85
    assert model.transform(list(Xt)).shape == (18, 12)
    assert (groups.rates_, groups.kind_, groups.size_) == ([2e-4, 0.05], torch.optim.SGD, 64)
    trained = dict(model.net_.module_.features.named_parameters())
    for name, weights in backbone.named_parameters():
        assert torch.equal(weights, trained[name]) == ("embedder" in name)
    statistics = dict(model.net_.module_.features.named_buffers())
    for name, values in backbone.named_buffers():
        assert torch.equal(values, statistics[name]) == name.startswith("backbone")
    again = clone(model).fit(Xs, ys, X_target=Xt)
    assert_array_equal(again.predict_proba(Xt), model.predict_proba(Xt))


@pytest.mark.slow
def test_memory_does_not_follow_the_number_of_pictures(tiny_model, folders, monkeypatch):
    (Xs, ys), (Xt, _) = map(load_image_folder, folders)
    params = {"max_steps": 1, "batch_size": 8, "base_classifier": None}
    model = skda.DTNClassifier(module=PretrainedBackbone(tiny_model), **params)

    def peak(copies):
        return peak_of(lambda: model.fit(Xs, ys, X_target=np.tile(Xt, copies)))[1]

    # The 1,800 further pictures take 5.5 MB as bytes, which are here too many for the memory.
    monkeypatch.setattr(_reader, "_PART_OF_MEMORY", 0)
    monkeypatch.setattr(_reader, "_PICTURES_OF_A_JOB", 20)
    monkeypatch.setattr("skda.deep._data._rows._MAX_RESIDENT_BYTES", 0)
    # The model of the shift reads a sample, which is full in both.
    monkeypatch.setattr("skda.deep._safeguards._sample.MAX_TARGET_ROWS", 50)
    assert -peak(3) + peak(103) < 1e6


def test_errors_name_their_cause(tiny_model, folders, tmp_path):
    (Xs, ys), (Xt, yt) = map(load_image_folder, folders)
    tuned = skda.DTNClassifier(module=PretrainedBackbone(tiny_model), max_steps=2, batch_size=8)
    frozen = skda.make_pipeline(ImageFeatures(tiny_model, cache=None), skda.SPLClassifier())
    with pytest.raises(ValueError, match="X holds strings.*PretrainedBackbone"):
        skda.DTNClassifier().fit(Xs, ys, X_target=Xt)
    with pytest.raises(OSError, match="could not be loaded"):
        ImageFeatures(folders[0]).fit(Xs)
    with pytest.raises(ValueError, match="freeze names 'stem'"):
        PretrainedBackbone(tiny_model, freeze=["stem"])
    with open(Xt[3], "w") as file:
        file.write("not a picture")
    for model in tuned, frozen:
        with pytest.raises(ValueError, match="X_target.*labeled=False"):
            model.fit(Xs, ys, X_target=(Xt, yt))
        with pytest.raises(FileNotFoundError, match="gone.png"):
            model.fit(Xs, ys, X_target=[tmp_path / "gone.png"])
        with pytest.raises(ValueError, match="3.png cannot be decoded"):
            model.fit(Xs, ys, X_target=Xt)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_on_a_gpu(tiny_model, folders):
    (Xs, ys), (Xt, yt) = map(load_image_folder, folders)
    cpu, gpu = (ImageFeatures(tiny_model, cache=None, device=d) for d in ("cpu", "cuda"))
    assert_allclose(gpu.fit_transform(Xt), cpu.fit_transform(Xt), atol=1e-2)
    model = skda.DSANClassifier(module=PretrainedBackbone(tiny_model), max_steps=40, random_state=0)
    assert model.fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.85


VISION = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}
VISION |= {"image_size": 32, "patch_size": 8}


def features_of(model, tiny_model, folders, folder):
    """skda's features, twice, and the pixels that they come from."""
    model.eval().save_pretrained(folder)
    shutil.copy(tiny_model / "preprocessor_config.json", folder)
    X, _ = load_image_folder(folders[0])
    step = pickle.loads(pickle.dumps(ImageFeatures(folder, cache=None).fit(X)))
    assert step._reader_.processor.backend == "pil"
    return step.transform(X), step.transform(X), step._reader_(X)


@pytest.mark.parametrize("with_text", [True, False])
def test_clip_features_are_projected(with_text, tiny_model, folders, tmp_path):
    if with_text:
        text = dict(list(VISION.items())[:4], vocab_size=9, bos_token_id=0, eos_token_id=2)
        config = transformers.CLIPConfig(text_config=text, vision_config=VISION, projection_dim=5)
        model = transformers.CLIPModel(config)
    else:
        model = transformers.CLIPVisionModelWithProjection(
            transformers.CLIPVisionConfig(projection_dim=5, **VISION)
        )
    found, _, pixels = features_of(model, tiny_model, folders, tmp_path / "clip")
    expected = (
        model.get_image_features(pixels).pooler_output if with_text else model(pixels).image_embeds
    )
    assert found.shape[1] == 5
    assert_allclose(found, expected.detach(), atol=1e-5)


def test_a_masked_autoencoder_sees_the_whole_picture(tiny_model, folders, tmp_path):
    model = transformers.ViTMAEModel(transformers.ViTMAEConfig(**VISION))
    state = torch.get_rng_state()
    found, again, pixels = features_of(model, tiny_model, folders, tmp_path / "mae")
    assert np.array_equal(found, again) and torch.equal(state, torch.get_rng_state())
    model.config.mask_ratio = 0.0
    assert_allclose(found, model(pixels).last_hidden_state[:, 0].detach(), atol=1e-4)


@pytest.mark.parametrize("family", ["IJepa", "CLIP", "Siglip"])
def test_a_model_that_reads_no_class_token_gives_the_mean_of_its_tokens(family, tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 2}
    vision = sizes | {"image_size": 32, "patch_size": 16}
    halves = {"vision_config": vision, "text_config": sizes | {"vocab_size": 9}}
    config = getattr(transformers, f"{family}Config")(**vision if family == "IJepa" else halves)
    model = getattr(transformers, f"{family}ForImageClassification")(config).eval()
    model.save_pretrained(tmp_path)
    transformers.ViTImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(tmp_path)
    pixels, inner = (
        torch.randn(2, 3, 32, 32),
        model.ijepa if family == "IJepa" else model.vision_model,
    )
    found = PretrainedBackbone(tmp_path, bottleneck=None)(pixels)
    torch.testing.assert_close(found, inner(pixels).last_hidden_state.mean(1))
