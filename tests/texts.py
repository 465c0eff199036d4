"""Small texts, and a model of them that needs no download."""

import numpy as np
import torch

GOOD, BAD = ["good", "fine", "great", "lovely"], ["bad", "dull", "poor", "awful"]
OTHERS = ["book", "is", "it", "very", "the", "story", "phone", "battery"]


def reviews(n=120, topic="book", seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    texts = [
        " ".join(
            rng.permutation([topic, *rng.choice(OTHERS[1:6], 4), *rng.choice([BAD, GOOD][c], 2)])
        )
        for c in y
    ]
    return texts, np.array(["bad", "good"])[y]


def save_tiny_text_model(folder):
    from transformers import BertConfig, BertModel, BertTokenizer

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *GOOD, *BAD, *OTHERS]
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        BertModel(BertConfig(vocab_size=len(tokens), num_hidden_layers=1, **sizes)).save_pretrained(
            folder
        )
    BertTokenizer({token: i for i, token in enumerate(tokens)}).save_pretrained(folder)
    return folder
