"""A model of sentence-transformers, which gives one vector a text."""

import os
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from .._core.extras import quiet_transformers, require
from .._core.hardware import own_defaults, prediction_device, seeded, uploaded
from .._core.saving import Saved
from .._core.typing import Array

#: No token is longer, so the rest of a text need not be split into tokens.
_CHARACTERS_OF_A_TOKEN = 20


def _refuse_random_weights(network: Any, name: str) -> None:
    """Transformers fills in at random the weights that a file lacks, and only logs that."""
    loading = type(network).from_pretrained(network.name_or_path, output_loading_info=True)[1]
    unused = ("pooler.", "decoder.")
    if missing := sorted(key for key in loading["missing_keys"] if not key.startswith(unused)):
        raise ValueError(
            f"model={name!r} has no weights for {len(missing)} parameter(s) of its network, "
            f"such as {missing[0]!r}, which would stay random. Their names may not match."
        )


@dataclass
class SentenceModel(Saved):
    network: Any
    max_tokens: int
    #: This goes before each text. With None, the model's default prompt does.
    prompt: str | None

    @classmethod
    def load(cls, model: str | os.PathLike[str], max_tokens: int, prompt: str | None) -> Self:
        """Load a model by its name or from a folder. No remote code is run."""
        library = require("sentence_transformers", "text")
        cpu = torch.device("cpu")
        name = os.path.expanduser(model)
        with quiet_transformers(), own_defaults(cpu), seeded(0, cpu):
            try:
                network = library.SentenceTransformer(
                    name,
                    device="cpu",
                    trust_remote_code=False,
                    model_kwargs={"dtype": torch.float32},
                )
            except (OSError, ValueError, RuntimeError) as error:
                raise OSError(
                    f"model={name!r} could not be loaded as a Hugging Face text model or a folder "
                    f"that holds one: {error}"
                ) from error
            if network.transformers_model is not None:
                _refuse_random_weights(network.transformers_model, name)
                network.max_seq_length = min(max_tokens, network.max_seq_length)
                tokenizer = network.tokenizer
                tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return cls(network.eval(), max_tokens, network.prompts.get(prompt, prompt))

    def __call__(self, texts: Array, batch_size: int, device: Any, verbose: bool) -> Array:
        """Return each text's embedding, scaled to unit length."""
        device = prediction_device(device)
        distinct = list(dict.fromkeys(texts))
        length = _CHARACTERS_OF_A_TOKEN * self.max_tokens
        with own_defaults(device), torch.autocast(device.type, enabled=False):
            network: Any = uploaded(self.network, device)
            vectors = network.encode(
                [text[:length] or " " for text in distinct],
                prompt=self.prompt,
                batch_size=batch_size,
                show_progress_bar=bool(verbose),
                normalize_embeddings=True,
            )
        by_text = dict(zip(distinct, vectors, strict=True))
        return np.array([by_text[text] for text in texts])
