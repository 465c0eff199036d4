"""A Hugging Face model that gives one vector a text."""

import os
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils import gen_batches
from tqdm.auto import tqdm

from .._core.extras import quiet_transformers, require
from .._core.hardware import own_defaults, prediction_device, seeded, to_device, uploaded
from .._core.saving import Saved
from .._core.typing import Array

#: No token is longer, so the rest of a text need not be split into tokens.
_CHARACTERS_OF_A_TOKEN = 20


@dataclass
class SentenceEncoder(Saved):
    network: Any
    tokenizer: Any
    max_tokens: int

    @classmethod
    def load(cls, model: str | os.PathLike[str], max_tokens: int) -> Self:
        """No remote code is run."""
        transformers, cpu = require("transformers", "text"), torch.device("cpu")
        name, safe = os.path.expanduser(model), {"trust_remote_code": False}
        try:
            with quiet_transformers(), own_defaults(cpu), seeded(0, cpu):
                tokenizer = transformers.AutoTokenizer.from_pretrained(name, **safe)
                network = transformers.AutoModel.from_pretrained(name, dtype=torch.float32, **safe)
        except (OSError, ValueError) as error:
            raise OSError(
                f"model={name!r} could not be loaded as a Hugging Face text model or a folder that "
                f"holds one: {error}"
            ) from error
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        network = network.get_encoder() if network.config.is_encoder_decoder else network
        return cls(network.eval(), tokenizer, min(max_tokens, tokenizer.model_max_length))

    def __call__(self, texts: Array, batch_size: int, device: Any, verbose: bool) -> Array:
        """The mean of each text's last hidden states, of unit length."""
        device, distinct = prediction_device(device), dict.fromkeys(texts)
        # Texts of like length need little padding.
        network, ordered = uploaded(self.network, device), sorted(distinct, key=len)
        with (
            tqdm(total=len(ordered), unit="text", disable=not verbose) as progress,
            own_defaults(device),
            torch.no_grad(),
            torch.autocast(device.type, enabled=False),
        ):
            for rows in gen_batches(len(ordered), batch_size):
                batch = self.tokenizer(
                    [t[: _CHARACTERS_OF_A_TOKEN * self.max_tokens] or " " for t in ordered[rows]],
                    padding=True,
                    truncation=True,
                    max_length=self.max_tokens,
                    return_tensors="pt",
                )
                batch = {name: to_device(tensor, device) for name, tensor in batch.items()}
                sums = (
                    network(**batch).last_hidden_state * batch["attention_mask"][..., None]
                ).sum(1)
                vectors = torch.nn.functional.normalize(sums).cpu().numpy()
                distinct.update(zip(ordered[rows], vectors, strict=True))
                progress.update(len(vectors))
        return np.array([distinct[text] for text in texts])
