"""The usual script: open_clip and timm behind a DataLoader, in float32 on a CPU and half precision on a GPU.

It also pools the same layers that dermprobe does, as the reference for its vectors, and prints how long that took so
that the time is not charged to it.
"""

import sys
import time
from pathlib import Path

import numpy as np
import open_clip
import timm
import torch
from joblib import cpu_count
from PIL import Image
from torch.utils.data import DataLoader, Dataset

Prepare = torch.nn.Module


class Pictures(Dataset):
    def __init__(self, paths: list[Path], transforms: list[Prepare]) -> None:
        self.paths, self.transforms = paths, transforms

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        image = Image.open(self.paths[index]).convert("RGB")
        return [transform(image) for transform in self.transforms]


def pools(tokens: torch.Tensor) -> dict[str, torch.Tensor]:
    """The pools as the docs define them, written without dermprobe's code. Token 0 is the class token."""
    patches = tokens[:, 1:].float()
    axis = torch.linspace(-1, 1, round(patches.shape[1] ** 0.5), device=tokens.device)
    squared_radii = (axis[:, None] ** 2 + axis**2).flatten()
    centre, wide = ((-squared_radii / (2 * sigma**2)).softmax(0) for sigma in (0.35, 0.6))

    def mean(values: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return (values * weights[..., None]).sum(1, keepdim=True) / weights.sum(-1)[..., None, None]

    skin = mean(patches, (1 / len(wide) - wide).clamp(min=0))
    return {
        "lesion": mean(patches, centre * (patches - skin).square().mean(2).square())[:, 0],
        "spread": mean((patches - mean(patches, centre)).square(), centre).sqrt()[:, 0],
        "scene": torch.cat([tokens[:, 0], patches.mean(1)], 1),
        "class": tokens[:, 0].float(),
    }


def main(folder: str, out: str, device: str, dino_file: str, clip_file: str, checked: str) -> None:
    overlay = {"file": dino_file}
    dino = timm.create_model("vit_small_patch14_dinov2.lvd142m", True, img_size=224, pretrained_cfg_overlay=overlay)
    clip, prepare_clip = open_clip.create_model_from_pretrained("ViT-B-32-quickgelu", clip_file)
    prepare_dino = timm.data.create_transform(224, crop_pct=0.55, interpolation="bicubic")
    dino, clip, on_gpu = dino.eval().to(device), clip.eval().to(device), device == "cuda"
    pictures = Pictures(sorted(Path(folder).rglob("*.jpg")), [prepare_dino, prepare_clip])
    loader = DataLoader(pictures, 128 if on_gpu else 32, num_workers=cpu_count(), pin_memory=on_gpu)

    towers = {"dino": (dino.blocks, dino.norm), "clip": (clip.visual.transformer.resblocks, clip.visual.ln_post)}
    seen, vectors, reference, pooling, done = {}, [], {}, 0.0, 0
    for name, (blocks, _) in towers.items():
        for layer in (6, 8, 10, 12):
            blocks[layer - 1].register_forward_hook(lambda _, __, output, key=(name, layer): seen.update({key: output}))
    with torch.inference_mode():
        for for_dino, for_clip in loader:
            for_dino, for_clip = for_dino.to(device, non_blocking=True), for_clip.to(device, non_blocking=True)
            with torch.autocast(device, torch.float16, enabled=on_gpu):
                vectors.append(torch.cat([dino(for_dino), clip.encode_image(for_clip)], 1).cpu())
            started = time.perf_counter()
            if done < int(checked):
                if on_gpu:  # The reference is always float32.
                    dino(for_dino), clip.encode_image(for_clip)
                for (name, layer), output in seen.items():
                    for pool, values in pools(towers[name][1](output)).items():
                        reference.setdefault(f"{name}/{pool}.{layer:02d}", []).append(values.cpu().numpy())
            pooling, done = pooling + time.perf_counter() - started, done + len(for_dino)
    np.savez(out, vectors=torch.cat(vectors).float(), **{key: np.vstack(parts) for key, parts in reference.items()})
    print(pooling)


if __name__ == "__main__":
    main(*sys.argv[1:])
