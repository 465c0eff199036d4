import pickle
import shutil
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from safetensors.torch import load_file, save_file
from sklearn.feature_extraction.text import TfidfVectorizer
from transformers import AutoModel, AutoTokenizer

import skda
from skda import TextFeatures
from tests.texts import reviews, save_tiny_text_model


def test_the_words_are_tf_idf():
    texts = reviews()[0]
    ours = TextFeatures(None).fit_transform(texts)
    theirs = TfidfVectorizer(ngram_range=(1, 2), min_df=5, sublinear_tf=True).fit_transform(texts)
    assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-2)


def test_the_embedding_is_the_mean_state_whatever_the_batch_and_needs_no_folder_once_saved(
    tmp_path,
):
    folder, texts = save_tiny_text_model(tmp_path / "model"), ["good book", "a bad dull book is it"]
    network, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        mean = network(**tokenizer(texts[0], return_tensors="pt")).last_hidden_state[0].mean(0)
    saved = pickle.dumps(TextFeatures(folder, words=False).fit(texts))
    shutil.rmtree(folder)
    assert_allclose(pickle.loads(saved).transform(texts)[0], mean / mean.norm(), atol=1e-5)


def test_awkward_texts_work(tmp_path):
    texts = ["", None, np.nan, "good " * 100_000, "这本书很好", "这本书很差", "хорошая книга"]
    model = TextFeatures(save_tiny_text_model(tmp_path), min_df=1).fit(texts)
    found = model.transform(texts).toarray()
    words = found[:, model.n_embedding_features_ :]
    assert np.isfinite(found).all() and not words[:3].any()
    assert 0.3 < words[4] @ words[5] < 1 and words[6].any()


def test_errors_name_their_cause_and_do_not_print_the_texts(tmp_path):
    with pytest.raises(ValueError, match="row 1 is of type bytes"):
        TextFeatures(None).fit(["good", b"bad"])
    with pytest.raises(OSError, match="could not be loaded"):
        TextFeatures(tmp_path).fit(["good"])
    for model in skda.RLSClassifier(), skda.DTNClassifier(), skda.TCA():
        with pytest.raises(ValueError, match="TextFeatures") as caught:
            model.fit(["secret " * 500, "other " * 500], [0, 1])
        assert "secret" not in str(caught.value)


@pytest.mark.parametrize("pooling", ["cls", "max", "lasttoken", "weightedmean"])
def test_the_embedding_is_that_of_sentence_transformers(pooling, tmp_path):
    st, texts = pytest.importorskip("sentence_transformers"), ["good book", "a bad dull book is it"]
    folder = save_tiny_text_model(tmp_path / "plain")
    layers = list(st.SentenceTransformer(str(folder), device="cpu"))
    parts = sys.modules[type(layers[1]).__module__.rpartition(".")[0]]
    layers[1:] = parts.Pooling(16, pooling, include_prompt=pooling == "cls"), parts.Dense(16, 4)
    prompts = {"prompts": {"query": "the story "}, "default_prompt_name": "query"}
    model = st.SentenceTransformer(modules=layers, device="cpu", **prompts)
    model.save(str(tmp_path / "saved"), create_model_card=False)
    found = TextFeatures(tmp_path / "saved", words=False).fit_transform(texts)
    assert_allclose(found, model.encode(texts, normalize_embeddings=True), atol=1e-5)


def test_weights_under_other_names_are_refused(tmp_path):
    path = save_tiny_text_model(tmp_path) / "model.safetensors"
    save_file({f"other.{name}": value for name, value in load_file(path).items()}, tmp_path / "new")
    (tmp_path / "new").replace(path)
    with pytest.raises(ValueError, match="would stay random"):
        TextFeatures(tmp_path).fit(["good"])
