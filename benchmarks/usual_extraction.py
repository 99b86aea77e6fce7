"""The usual script: open_clip and timm behind a DataLoader, in float32 on a CPU and half precision on a GPU."""

import sys
from pathlib import Path

import numpy as np
import open_clip
import pillow_heif
import timm
import torch
from joblib import cpu_count
from PIL import Image
from torch.utils.data import DataLoader, Dataset

pillow_heif.register_heif_opener()
Prepare = torch.nn.Module


class Pictures(Dataset):
    def __init__(self, paths: list[Path], transforms: list[Prepare]) -> None:
        self.paths, self.transforms = paths, transforms

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        image = Image.open(self.paths[index]).convert("RGB")
        return [transform(image) for transform in self.transforms]


def main(folder: str, out: str, device: str, dino_file: str, clip_file: str) -> None:
    overlay = {"file": dino_file}
    dino = timm.create_model("vit_small_patch14_dinov2.lvd142m", True, img_size=224, pretrained_cfg_overlay=overlay)
    clip, prepare_clip = open_clip.create_model_from_pretrained("ViT-B-32-quickgelu", clip_file)
    prepare_dino = timm.data.create_transform(224, crop_pct=0.55, interpolation="bicubic")
    dino, clip, on_gpu = dino.eval().to(device), clip.eval().to(device), device == "cuda"
    pictures = Pictures(sorted(Path(folder).rglob("*.*")), [prepare_dino, prepare_clip])
    loader = DataLoader(pictures, 128 if on_gpu else 32, num_workers=cpu_count(), pin_memory=on_gpu)

    vectors = []
    with torch.inference_mode():
        for for_dino, for_clip in loader:
            for_dino, for_clip = for_dino.to(device, non_blocking=True), for_clip.to(device, non_blocking=True)
            with torch.autocast(device, torch.float16, enabled=on_gpu):
                vectors.append(torch.cat([dino(for_dino), clip.encode_image(for_clip)], 1).cpu())
    np.save(out, torch.cat(vectors).float())


if __name__ == "__main__":
    main(*sys.argv[1:])
