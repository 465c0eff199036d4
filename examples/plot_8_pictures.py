"""
One call for pictures
=====================

The source has a folder for each class, and the target is a folder of pictures.
"""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import skda

Xs, ys, Xt, yt = skda.datasets.load_shifted_digits(as_images=True, return_X_y=True)
with tempfile.TemporaryDirectory() as folder:
    for domain, X, y in ("clean", Xs, ys), ("worn", Xt, yt):
        for i in range(200):
            Path(folder, domain, str(y[i])).mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.uint8(14 * X[i, 0])).save(
                Path(folder, domain, str(y[i]), f"{i}.png")
            )

    paths, labels = skda.load_image_folder(Path(folder, "clean"))
    new_paths, truth = skda.load_image_folder(Path(folder, "worn"))
    # For photographs, keep the default preset, which downloads a pretrained network.
    model = skda.AutoAdaptClassifier(preset="fast", random_state=0)
    print(model.fit(paths, labels, X_target=new_paths).score(new_paths, truth))
