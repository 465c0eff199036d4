"""Formats 4 and 5 pooled a text model's states themselves, and must predict as they did."""

from typing import Any

import numpy as np
from sklearn.utils import gen_batches
from tqdm.auto import tqdm

from .._core.saving import Saved
from .._core.typing import Array

_CHARACTERS_OF_A_TOKEN = 20


class OldSentenceEncoder(Saved):
    network: Any
    tokenizer: Any
    max_tokens: int
    #: The ways of pooling the tokens, whose results stand side by side, and any layers after them.
    pooling: tuple[str, ...] = ("mean",)
    head: Any = None
    #: This goes before each text. So many of its tokens are left out of the pooling.
    prompt: str = ""
    n_unpooled: int = 0

    def _pool(self, states: Any, mask: Any) -> Any:
        """Pool the states, of shape (texts, tokens, width), over the tokens of the mask."""
        import torch

        places = mask.cumsum(1) * mask
        rows = torch.arange(len(mask))
        kept = (places > self.n_unpooled)[..., None]
        sums = (states * kept).sum(1)
        counts = kept.sum(1).clamp(min=1)
        weights = places[..., None] * kept
        ways = {
            "cls": lambda: states[rows, mask.argmax(1)],
            "max": lambda: states.masked_fill(~kept, -1e9).amax(1),
            "mean": lambda: sums / counts,
            "mean_sqrt_len_tokens": lambda: sums / counts.sqrt(),
            "weightedmean": lambda: (states * weights).sum(1) / weights.sum(1).clamp(min=1),
            "lasttoken": lambda: states[rows, places.argmax(1)],
        }
        return torch.cat([ways[way]() for way in self.pooling], dim=1)

    def __call__(self, texts: Array, batch_size: int, device: Any, verbose: bool) -> Array:
        """Return each text's pooled last hidden states, scaled to unit length."""
        import torch

        from .._core.hardware import own_defaults, prediction_device, to_device, uploaded

        device = prediction_device(device)
        distinct = dict.fromkeys(texts)
        length = _CHARACTERS_OF_A_TOKEN * self.max_tokens
        # Texts of like length need little padding.
        network = uploaded(self.network, device)
        ordered = sorted(distinct, key=len)
        with (
            tqdm(total=len(ordered), unit="text", disable=not verbose) as progress,
            own_defaults(device),
            torch.no_grad(),
            torch.autocast(device.type, enabled=False),
        ):
            for rows in gen_batches(len(ordered), batch_size):
                batch = self.tokenizer(
                    [self.prompt + t[:length] or " " for t in ordered[rows]],
                    padding=True,
                    truncation=True,
                    max_length=self.max_tokens,
                    return_tensors="pt",
                )
                batch = {name: to_device(tensor, device) for name, tensor in batch.items()}
                pooled = self._pool(
                    network(**batch).last_hidden_state, batch["attention_mask"]
                ).cpu()
                pooled = pooled if self.head is None else self.head(pooled)
                vectors = torch.nn.functional.normalize(pooled).numpy()
                distinct.update(zip(ordered[rows], vectors, strict=True))
                progress.update(len(vectors))
        return np.array([distinct[text] for text in texts])
